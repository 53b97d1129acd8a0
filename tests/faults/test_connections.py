"""One PostgreSQL connection at a time: silent, ended by the server, read-only, or behind a pooler."""

from datetime import timedelta

import psycopg
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import InternalError, OperationalError, connection, transaction
from django.test import Client

import durable_admin
from durable_admin import database_url as url_settings
from executions.database import connection_watch, poolers, sql
from executions.idempotency import holders, side_connection
from executions.models import Execution, Installation
from executions.server import startup
from tests.support.database import connected_to, database_url
from tests.support.proxy import Proxy
from tests.support.servers import PgBouncer
from tests.support.threads import in_thread
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("hosts", "host", "port"),
    [("one:5433,two:5434", "one,two", "5433,5434"), ("one, two:6", "one,two", ",6"), ("[::1]:5,b", "::1,b", "5,")],
)
def test_a_url_may_list_several_hosts(monkeypatch, hosts, host, port):
    monkeypatch.setenv("DATABASE_URL", f"postgresql://me:a,b%2Fc@{hosts}/shop?sslmode=require")
    found = url_settings.settings(None)
    assert [found[part] for part in ("USER", "PASSWORD", "HOST", "PORT", "NAME")] == ["me", "a,b/c", host, port, "shop"]
    assert {"sslmode": "require", "target_session_attrs": "read-write"}.items() <= found["OPTIONS"].items()


if connection.vendor == "postgresql":

    @pytest.fixture
    def proxy(monkeypatch):
        monkeypatch.setattr(connection_watch, "SILENCE_SECONDS", 0.2)
        with Proxy(database_url()) as proxy, connected_to(f"{proxy.url}?connect_timeout=2", monkeypatch):
            yield proxy

    @pytest.fixture(scope="module")
    def pgbouncer():
        with PgBouncer(database_url()) as pgbouncer:
            yield pgbouncer

    def terminate_own_session():
        ((pid,),) = sql.run("SELECT pg_backend_pid()")
        assert in_thread(sql.run, "SELECT pg_terminate_backend(%s, 10000)", [pid]).result(60) == [(True,)]

    @pytest.mark.parametrize("new_connections_too", [False, True])
    def test_a_query_that_is_never_answered_fails(proxy, new_connections_too):
        proxy.silence(new_connections_too=new_connections_too)
        with pytest.raises(OperationalError, match="did not answer"):
            Installation.objects.count()
        assert connection.connection.closed

    def test_a_query_that_the_server_is_working_on_may_take_any_time(proxy):
        assert sql.run("SELECT 1 FROM pg_sleep(2)") == [(1,)]

    def test_a_long_query_fails_once_its_reply_has_been_lost(proxy):
        def silence_midway():
            eventually(lambda: sql.run("SELECT 1 FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(1.01)'"))
            proxy.silence()

        in_thread(silence_midway)
        with pytest.raises(OperationalError, match="did not answer"):
            sql.run("SELECT pg_sleep(1.01)")

    def test_a_long_query_survives_behind_a_session_pooler(pgbouncer, monkeypatch):
        monkeypatch.setattr(connection_watch, "SILENCE_SECONDS", 0.2)
        with connected_to(pgbouncer.urls["session"], monkeypatch):
            startup.prepare()
            assert sql.run("SELECT 1 FROM pg_sleep(2)") == [(1,)]

    @pytest.mark.parametrize("mode", ["transaction", "statement"])
    def test_a_transaction_pooler_is_refused_before_any_lock_is_taken(pgbouncer, monkeypatch, mode):
        with connected_to(pgbouncer.urls[mode], monkeypatch):
            with pytest.raises(ImproperlyConfigured, match="PgBouncer, in transaction or statement mode"):
                startup.prepare()
            with pytest.raises(ImproperlyConfigured, match="PgBouncer"):
                side_connection._SideConnection().call(lambda: None)

    def test_so_is_one_that_hands_out_its_sessions_in_turn(monkeypatch):
        with PgBouncer(database_url(), "server_round_robin = 1") as pgbouncer:
            url = pgbouncer.urls["transaction"]
            with psycopg.connect(url) as one, psycopg.connect(url) as two:
                assert len({client.execute("SELECT pg_backend_pid()").fetchone() for client in (one, two)}) == 2
            with connected_to(url, monkeypatch), pytest.raises(ImproperlyConfigured, match="PgBouncer"):
                poolers.require_session_mode()

    def test_a_leaked_lock_does_not_hold_up_a_start_up_with_nothing_to_migrate():
        with psycopg.connect(database_url()) as other:
            other.execute("SELECT pg_advisory_lock(%s)", [startup._MIGRATION_LOCK])
            assert in_thread(startup.prepare).exception(60) is None

    def test_start_and_idempotent_reconnect(engine):
        @engine.function
        def work(event, context): ...

        @durable_admin.idempotent(key="@", atomic=True)
        def echo(text):
            return text

        terminate_own_session()
        assert durable_admin.start("work").status == "RUNNING"
        terminate_own_session()
        assert echo("a") == "a"

    def test_start_never_leaves_its_callers_transaction_for_a_new_connection(engine):
        @engine.function
        def work(event, context): ...

        def order():
            with transaction.atomic():
                terminate_own_session()
                durable_admin.start("work")

        with pytest.raises(OperationalError):
            order()
        assert not Execution.objects.exists()

    def test_a_read_only_session_is_an_outage_that_ends_with_it(engine):
        @engine.function
        def work(event, context): ...

        sql.run("SET default_transaction_read_only = on")
        with pytest.raises(InternalError, match="read-only"):
            durable_admin.start("work")
        assert durable_admin.start("work").status == "RUNNING"

        sql.run("SET default_transaction_read_only = on")
        assert Client().get("/healthz").status_code == 503
        connection.close()  # as at the end of a real request
        assert Client().get("/healthz").status_code == 200

    def test_a_holder_from_before_a_restart_or_failover_gets_longer_to_come_back():
        ((started_at, now),) = sql.run("SELECT pg_postmaster_start_time(), now()")
        assert (holders.grace_seconds(started_at - timedelta(seconds=1)), holders.grace_seconds(now)) == (30, 5)
