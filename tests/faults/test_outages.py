"""The database is away, or its disk is full. Each test has an installation of its own."""

from concurrent.futures import ThreadPoolExecutor

from tests.faults.site import EMBEDDED, PRODUCTION, Site
from tests.support.waiting import eventually

HANDLERS = "tests.faults.handlers"


def all_running(site):
    return all(product.process.poll() is None for product in site.running.values())


def test_a_step_that_ends_while_postgres_is_down_keeps_its_result(tmp_path):
    with Site(tmp_path, PRODUCTION, HANDLERS, workers=1) as site:
        with ThreadPoolExecutor(24) as clients:  # fills the web server's pool
            list(clients.map(lambda _: site.call("GET", "/executions"), range(200)))
        paying, sleeping = site.begin("gated", {"once": True}), site.begin("sleeper", {"seconds": 2})
        site.ledger.await_run("held")
        eventually(lambda: "timer" in [row["waiting_for"] for row in site.query("SELECT * FROM executions_execution")])

        site.postgres.stop(site.postgres.CRASH)
        site.ledger.open("gate")
        assert site.call("POST", "/functions/quick/executions", {})[0] == 503
        site.postgres.start()

        assert [site.call("GET", "/executions")[0] for _ in range(20)] == [200] * 20
        assert site.ended(paying)["status"] == site.ended(sleeping)["status"] == "SUCCEEDED"
        assert site.ledger.steps(paying) == ["before", "held", "after"]
        assert all_running(site)


def test_the_first_request_after_a_quiet_restart_of_postgres_is_answered(tmp_path):
    with Site(tmp_path, PRODUCTION, HANDLERS, workers=0) as site:
        with ThreadPoolExecutor(24) as clients:
            list(clients.map(lambda _: site.call("GET", "/executions"), range(200)))
        site.postgres.stop(site.postgres.SHUT_DOWN)
        site.postgres.start()

        assert site.call("GET", "/executions")[0] == 200


def test_a_full_disk_refuses_starts_and_loses_nothing(tmp_path):
    with Site(tmp_path, EMBEDDED, HANDLERS, workers=1) as site:
        paying, acknowledged = site.begin("gated", {"once": True}), []
        site.ledger.await_run("held")

        def refused():
            status, reply = site.call("POST", "/functions/quick/executions", {"input": "x" * 200_000})
            acknowledged.extend([reply["id"]] if status == 201 else [])
            return status != 201 and status

        with site.disk_full():
            assert eventually(refused) == 503
            eventually(lambda: "Could not renew leases" in site.running["worker-1"].output)
            site.ledger.open("gate")
            eventually(lambda: "Waiting for the database" in site.running["worker-1"].output)

        assert {site.ended(each)["status"] for each in [paying, *acknowledged, site.begin("quick", {})]} == {
            "SUCCEEDED"
        }
        assert site.ledger.steps(paying) == ["before", "held", "after"]
        assert site.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
        assert all_running(site)
