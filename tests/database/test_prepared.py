"""Statements that PostgreSQL keeps prepared on a connection."""

from contextlib import suppress

import pytest
from django.db import DataError, connection, transaction

from executions.database import sql
from executions.database.connections import EngineConnections

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's prepared statements")


@pytest.fixture(autouse=True)
def connected(engine):
    connection.ensure_connection()


def echo(text):
    return sql.run_prepared("SELECT %s::text", [text])


def test_a_statement_is_prepared_again_after_the_driver_has_dropped_it():
    assert echo("é") == ["é".encode()]
    with suppress(ZeroDivisionError), transaction.atomic():
        for _ in range(5):
            sql.run("SELECT 1")
        raise ZeroDivisionError
    assert sql.run("SELECT count(*) FROM pg_prepared_statements WHERE name LIKE 'durable%%'") == [(0,)]
    assert echo("again") == [b"again"]


def test_a_connection_keeps_only_so_many():
    for number in range(sql._KEPT_CURSORS + 5):
        assert sql.run_prepared(f"SELECT {number}", []) == [b"%d" % number]
    ((kept,),) = sql.run("SELECT count(*) FROM pg_prepared_statements WHERE name LIKE 'durable%%'")
    assert kept == sql._KEPT_CURSORS


def test_text_is_never_cut_short_at_a_nul():
    with pytest.raises(DataError):
        echo("before\0after")


def test_only_the_engines_own_connections_use_them_and_not_in_a_transaction(engine):
    def outside_and_inside():
        outside = sql.can_run_prepared(connection)
        with transaction.atomic():
            return outside, sql.can_run_prepared(connection)

    assert (outside_and_inside(), engine.database.call(outside_and_inside)) == ((False, False), (True, False))


def test_a_workers_connection_looks_up_by_index_even_in_an_empty_table():
    def plan():
        by_id = "id = ANY(ARRAY(SELECT gen_random_uuid()))"
        return str(sql.run(f"EXPLAIN SELECT * FROM executions_execution WHERE {by_id}"))

    sql.run("VACUUM ANALYZE executions_execution")
    workers = EngineConnections(1, by_index=True)
    assert ("Seq Scan" in plan(), "Seq Scan" in workers.call(plan)) == (True, False)
    workers.close()
