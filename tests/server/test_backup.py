"""The backup and restore of docs/production.md, with executions in flight."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.faults.site import PRODUCTION, Site, this_set_up
from tests.support.servers import postgres_program
from tests.support.waiting import eventually


def back_up(site, file):
    if site.set_up == PRODUCTION:
        subprocess.run([postgres_program("pg_dump"), "--format=custom", "--file", file, site.postgres.url], check=True)
    else:
        with closing(sqlite3.connect(site.folder / "data/durable.sqlite3")) as database:
            database.execute("VACUUM INTO ?", [str(file)])


def restore(site, file, folder):
    """Into an empty database and an empty broker. Only the secret key comes along."""
    folder.mkdir()
    shutil.copy(site.folder / "data/secret_key", folder)
    site.environment["DURABLE_DATA_DIR"] = str(folder)
    if site.set_up == PRODUCTION:
        url = site.environment["DATABASE_URL"] = site.postgres.create_database("restored")
        subprocess.run([postgres_program("pg_restore"), "--single-transaction", "--dbname", url, file], check=True)
        site.redis.command("FLUSHALL")
    else:
        shutil.copy(file, folder / "durable.sqlite3")


@pytest.mark.slow
def test_executions_in_flight_carry_on_from_a_backup(tmp_path):
    with Site(tmp_path, this_set_up(), "tests.faults.handlers", workers=1) as site:
        finished = site.ended(site.begin("quick", {}))
        asking, sleeping = site.begin("asker", {}), site.begin("sleeper", {"seconds": 3600})
        working, paying = site.begin("gated", {}), site.begin("gated", {"once": True})
        site.ledger.await_run("held", number=2)
        eventually(lambda: len(site.query("SELECT 1 FROM executions_execution WHERE waiting_for <> ''")) == 2)

        back_up(site, tmp_path / "backup")
        too_late = site.ended(site.begin("quick", {}))
        site.kill_all()
        restore(site, tmp_path / "backup", tmp_path / "new")
        site.ledger.open("gate")
        site.start_all()

        callback = site.ledger.await_run("asked")["callback"]
        assert site.call("POST", f"/callbacks/{callback}/succeed", {"result": 42})[0] == 200
        assert site.call("POST", f"/executions/{sleeping}/wake", {})[0] == 200
        assert site.ended(finished["id"]) == finished
        assert site.call("GET", f"/executions/{too_late['id']}")[0] == 404
        assert site.ended(asking)["result"] == "42"
        assert site.ended(sleeping)["status"] == site.ended(working)["status"] == "SUCCEEDED"
        assert site.ended(paying)["status"] == "FAILED"
        assert [site.ledger.steps(each) for each in (asking, sleeping, working, paying)] == [
            ["before", "asked"],
            ["before", "after"],
            ["before", "held", "held", "after"],
            ["before", "held"],
        ]
