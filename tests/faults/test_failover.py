"""Real processes through a failover, and behind a proxy that stops forwarding."""

import json
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.faults.site import PRODUCTION, Site
from tests.support.product import ROOT
from tests.support.proxy import Proxy
from tests.support.servers import Postgres, Standby
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow
HANDLERS = "tests.faults.handlers"


def status_of(site, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{site.port}{path}", timeout=60) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        error.close()
        return error.code


def test_a_failover_is_an_outage_that_repeats_no_work(tmp_path):
    with ExitStack() as stack:
        old = stack.enter_context(Postgres())
        new = stack.enter_context(Standby(old))
        url = old.url.replace("@", f"@127.0.0.1:{new.port},")
        site = stack.enter_context(Site(tmp_path, PRODUCTION, HANDLERS, workers=1, environment={"DATABASE_URL": url}))

        def consumer(message):
            line = [sys.executable, ROOT / "tests/idempotency/consumer.py", "call", "plain", json.dumps(message)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(line, env=site.environment, cwd=tmp_path, **pipes))
            stack.callback(process.kill)
            return process

        with ThreadPoolExecutor(24) as clients:  # fills the web server's pool
            list(clients.map(lambda _: site.call("GET", "/executions"), range(48)))
        paying, holder = site.begin("gated", {"once": True}), consumer({"id": "a", "then": "wait"})
        site.ledger.await_run("held")
        eventually((tmp_path / "effects").exists)

        old.run("ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
        eventually(lambda: old.run("SHOW transaction_read_only") == [("on",)])
        site.ledger.open("gate")
        with ThreadPoolExecutor() as clients:
            start = clients.submit(site.call, "POST", "/functions/quick/executions", {})
            health = clients.submit(status_of, site, "/healthz")
            assert (start.result()[0], health.result()) == (503, 503)

        ((written,),) = old.run("SELECT pg_current_wal_flush_lsn()")
        eventually(lambda: new.run(f"SELECT pg_last_wal_replay_lsn() >= '{written}'") == [(True,)])
        new.run("SELECT pg_promote()")
        duplicate = consumer({"id": "a"})
        eventually(lambda: new.run("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"), what="the lock to follow")

        assert [site.call("POST", "/functions/quick/executions", {})[0] for _ in range(20)] == [201] * 20
        assert status_of(site, "/healthz") == 200
        assert site.ended(paying)["status"] == "SUCCEEDED"
        assert site.ledger.steps(paying) == ["before", "held", "after"]
        assert holder.communicate(b"\n", 60)[0] == duplicate.communicate(timeout=60)[0]
        assert (tmp_path / "effects").read_text().split() == ["a"]


def test_silent_connections_are_replaced_and_do_not_outlast_sigterm(tmp_path):
    with ExitStack() as stack:
        proxy = stack.enter_context(Proxy(stack.enter_context(Postgres()).url))
        environment = {"DATABASE_URL": proxy.url}
        site = stack.enter_context(Site(tmp_path, PRODUCTION, HANDLERS, workers=1, environment=environment))
        roles = [site.running["worker-1"], site.running["scheduler"]]
        assert site.ended(site.begin("quick", {}))["status"] == "SUCCEEDED"

        proxy.silence()
        assert site.ended(site.begin("sleeper", {"seconds": 1}))["status"] == "SUCCEEDED"
        eventually(lambda: all("The database did not answer" in role.output for role in roles))

        site.begin("gated", {})
        site.ledger.await_run("held")
        proxy.silence(new_connections_too=True)
        site.ledger.open("gate")
        for role in roles:
            role.process.send_signal(signal.SIGTERM)
        assert [role.process.wait(120) for role in roles] == [1, 0]
        assert "Stopping without the database" in roles[0].output
