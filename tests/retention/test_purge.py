import subprocess
import sys
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from durable_admin import idempotent
from executions.database import clock, sql
from executions.engine import expiry
from executions.models import AuditEntry, Event, Execution, IdempotencyKey
from executions.retention import purge
from executions.services import retention
from tests.support.api import Api
from tests.support.database import note_statements
from tests.support.product import ROOT
from tests.support.runs import ADMIN, Run
from tests.support.scan import tables_holding
from tests.support.threads import in_thread
from tests.support.waiting import eventually

DAY = 86400


@pytest.fixture
def effects(engine):
    effects = []

    def handler(event, context):
        context.step(lambda step: step.logger.info(event) or effects.append("first") or event)
        context.create_callback()
        return context.step(lambda: effects.append("second") or event)

    engine.function(handler, name="order", retention_days=1, search=["who"], idempotency_key="who")
    engine.function(handler, name="report", retention_days=1)
    return effects


def expire_for_other_processes():
    Execution.objects.update(purge_at=clock.now() - timedelta(seconds=1))


def test_a_purge_removes_all_data_and_leaves_who_did_what(engine, effects):
    @idempotent(key="@", expires_after=DAY)
    def note(text):
        return text

    note("MARKER")
    run = engine.complete("order", {"who": "MARKER"}, name="MARKER")
    assert tables_holding("MARKER") >= {"execution", "event", "logline", "searchfield", "idempotencykey"}
    assert not purge.work()
    clock.advance(DAY + 1)
    assert purge.work()
    assert tables_holding("MARKER") == set()
    assert tables_holding(run.id) == {"auditentry"}
    assert AuditEntry.objects.get().action == "start"


def test_with_nothing_to_do_the_duty_only_reads(engine, effects, monkeypatch):
    engine.complete("report")
    hand_written = note_statements(monkeypatch)
    with CaptureQueriesContext(connection) as queries:
        purge.work()
    statements = [query["sql"] for query in queries]
    if sql.is_postgres():  # where hand-written statements do not pass through Django
        statements += hand_written
    assert [statement.split()[0] for statement in statements] == ["SELECT"] * 3


def test_batches_are_bounded_by_executions_and_by_events(engine, effects, monkeypatch):
    events = [engine.complete("report").row.last_event for _ in range(6)]
    clock.advance(DAY + 1)
    monkeypatch.setattr(purge, "BATCH_EXECUTIONS", 3)
    batches = purge.carry_out(purge.request("someone"))
    assert next(batches) == 3
    monkeypatch.setattr(purge, "BATCH_EVENTS", events[0] - 1)
    assert list(batches) == [1, 1, 1]


def test_several_schedulers_share_the_work(engine, effects, monkeypatch):
    for number in range(20):
        engine.complete("order", {"who": number})
    clock.advance(DAY + 1)
    monkeypatch.setattr(purge, "BATCH_EXECUTIONS", 2)
    workers = [in_thread(lambda: sum(purge.carry_out(purge.request("someone")))) for _ in range(3)]
    assert sum(worker.result(60) for worker in workers) == 40
    assert not Event.objects.exists()


def test_the_api_previews_counts_and_bytes_by_function_and_then_purges(engine, effects):
    engine.complete("order", {"who": 1})
    for _ in range(2):
        engine.complete("report", "é" * 1000)
    clock.advance(DAY + 1)
    live, api = engine.complete("report"), Api()
    preview = api.post("/purge", {"dry_run": True}).data
    assert (preview["executions"], preview["keys"], preview["progress"]) == (3, 1, None)
    assert [(row["function"], row["executions"]) for row in preview["functions"]] == [("order", 1), ("report", 2)]
    assert preview["functions"][0]["bytes"] < 2000 < 2 * 2 * 2000 < preview["functions"][1]["bytes"]
    for bad in ({"dryrun": True}, {"dry_run": "yes"}, {"dry_run": None}):
        assert api.post("/purge", bad).status_code == 400
    assert Api("operator").post("/purge").status_code == 403
    assert Execution.objects.count() == 4

    progress = api.post("/purge").data["progress"]
    assert (progress["done"], progress["total"], bool(progress["finished_at"])) == (4, 4, True)
    assert api.get(f"/purges/{progress['id']}").data == progress
    assert (Execution.objects.get().id, IdempotencyKey.objects.count()) == (live.id, 0)
    assert AuditEntry.objects.get(action="purge").details == {"executions": 3, "keys": 1}
    assert [row["executions"] for row in api.all("/retention")] == [0, 1]


def test_an_admin_of_one_function_sees_and_purges_only_that(engine, effects):
    engine.complete("order", {"who": 1})
    engine.complete("report")
    clock.advance(DAY + 1)
    everything, api = retention.request_purge(ADMIN), Api(functions=["report"])
    assert [row["function"] for row in api.post("/purge").data["functions"]] == ["report"]
    assert Execution.objects.get().function == "order"
    assert api.get(f"/purges/{everything.id}").status_code == 404


def test_the_scheduler_finishes_a_requested_purge(engine, effects, monkeypatch):
    for _ in range(3):
        engine.complete("report")
    clock.advance(DAY + 1)
    monkeypatch.setattr(purge, "BATCH_EXECUTIONS", 1)
    progress = retention.purge_for(ADMIN, 0)
    assert (progress.done, progress.total, progress.finished_at) == (1, 3, None)
    while purge.work():
        pass
    assert retention.purge_progress(ADMIN, progress.id).finished_at


def test_the_command(engine, effects, launch):
    engine.complete("report")
    expire_for_other_processes()
    dry = launch.command("purge", "--dry-run").stdout
    assert dry.splitlines()[1].split()[:2] == ["report", "1"]
    assert "Would delete 1 execution and 0 idempotency keys." in dry
    assert "Deleted 1 execution" in launch.command("purge").stdout
    assert not Event.objects.exists()


def test_a_real_scheduler_purges_by_itself(engine, effects, launch):
    engine.complete("report")
    expire_for_other_processes()
    launch("scheduler")
    eventually(lambda: not Execution.objects.exists())


_KILLED_IN_ITS_SECOND_BATCH = """
import os, signal
from durable_admin.project import set_up_django
from durable_admin.script import main
set_up_django()
from executions.database import sql
from executions.retention import purge
purge.BATCH_EXECUTIONS, run, deletes = 2, sql.run, []
def dying(statement, parameters=()):
    deletes.extend([statement] * statement.startswith("DELETE FROM executions_execution "))
    return os.kill(os.getpid(), signal.SIGKILL) if len(deletes) == 2 else run(statement, parameters)
sql.run = dying
main()
"""


def test_after_a_purge_is_killed_midway_a_reused_name_runs_every_step_afresh(engine, effects, launch):
    names = [f"night-{number}" for number in range(6)]
    first = [engine.complete("report", name=name) for name in names]
    expire_for_other_processes()
    line = [sys.executable, "-c", _KILLED_IN_ITS_SECOND_BATCH, "purge"]
    assert subprocess.run(line, env=launch.environment, cwd=ROOT, timeout=120).returncode == -9
    left = [Run(row.id) for row in Execution.objects.all()]
    assert [len(run.events) for run in left] == [run.row.last_event for run in left]
    assert len(left) == 4

    effects.clear()
    assert [engine.complete("report", name=name).status for name in names] == ["SUCCEEDED"] * 6
    assert effects == ["first", "second"] * 6
    for model in expiry.parts().values():
        assert not model.objects.filter(execution_id__in=[run.id for run in first]).exists()
