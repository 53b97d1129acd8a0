"""A stopped execution's step counts until it has been killed, even if the execution is deleted or erased."""

import threading

import pytest

from durable_admin import Limit
from executions.database import sql
from executions.engine import last_steps
from executions.errors import Conflict
from executions.services import actions, previews, retention
from tests.support.runs import ADMIN, Run
from tests.support.threads import in_thread


@pytest.mark.parametrize("bound", ["slot", "turn"])
@pytest.mark.parametrize("removal", ["delete", "erase"])
def test_its_row_stays_until_its_step_has_ended(engine, monkeypatch, bound, removal):
    working, killed, asked_to_kill = threading.Event(), threading.Event(), []
    limit = Limit("model", concurrency=1) if bound == "turn" else None
    options = {"concurrency_key": "tenant", "max_per_key": 1} if bound == "slot" else {}

    def job(event, context):
        context.step(lambda: working.set() or killed.wait(60), limit=limit)

    engine.function(job, search=["tenant"], **options)
    run = Run.start("job", {"tenant": "acme"})
    invocation = in_thread(engine.invoke, engine.claim())
    assert working.wait(60)

    def worker_looks(seconds):
        asked_to_kill.append(run.row.kill)
        killed.set()
        invocation.result(60)

    monkeypatch.setattr(last_steps, "sleep", worker_looks)
    if removal == "delete":
        actions.stop(ADMIN, run.id)
        with pytest.raises(Conflict, match="still running"), sql.atomic():  # as in a bulk job
            actions.delete(ADMIN, run.id)
        assert "still running" in previews.delete(ADMIN, run.row).obstacle
        actions.delete(ADMIN, run.id)
    else:
        retention.erase(ADMIN, "tenant=acme", dry_run=False)
    killed.set()
    invocation.result(60)
    assert asked_to_kill == [True]
