"""Getting rid of a concurrency key's whole backlog begins none of it."""

import pytest

from executions.database import clock
from executions.engine import control
from executions.models import Execution
from executions.scheduler import bulk_jobs
from executions.services import retention
from executions.services.bulk import jobs
from tests.support.runs import ADMIN


@pytest.fixture
def backlog(engine, imports, monkeypatch):
    """One under way and three queued, with a worker that looks after every single action."""
    imports.declare(max_per_key=1, search=["tenant"])
    runs = [imports.start(name) for name in "abcd"]

    def then_settle(module, name):
        act = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, **options: (act(*given, **options), engine.settle())[0])

    return runs, then_settle


@pytest.mark.parametrize("action", ["stop", "cancel"])
def test_a_bulk_job(imports, backlog, action):
    runs, then_settle = backlog
    then_settle(bulk_jobs, "_take_next")
    jobs.submit(ADMIN, action, Execution.objects.all())
    for _ in runs:
        clock.advance(1)
        bulk_jobs.work()
    assert ([run.status for run in runs], imports.begun) == (["STOPPED"] * 4, ["a"])


def test_an_erase_which_takes_the_concurrency_key_with_it(imports, backlog):
    _, then_settle = backlog
    then_settle(control, "stop")
    retention.erase(ADMIN, "tenant=acme", dry_run=False)
    assert (Execution.objects.count(), imports.begun) == (0, ["a"])
    imports.start("later")
    assert imports.begun == ["a", "later"]
