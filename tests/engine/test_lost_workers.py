"""Invocations that are cut short from outside: what is shown, what is counted, and who is blamed."""

import pytest

from executions import limits
from executions.database import clock
from executions.engine import due, leases
from executions.engine.checkpoints import invocation
from executions.engine.ending import Outcome
from executions.engine.leases import Wanted
from executions.errors import error_object
from executions.models import Execution
from executions.models.execution import FAILING
from executions.services import actions
from tests.support.runs import ADMIN, Run

WANTED = [Wanted("job", "$LATEST")]
NO_IMPORT = Outcome("INTERRUPTED", error=error_object("Runtime.ImportModuleError", "No module named 'shop'"), delay=30)


@pytest.fixture(autouse=True)
def functions(engine):
    engine.function(lambda event, context: context.step(lambda: "done"), name="job", execution_timeout=3600)
    engine.register(lambda event, context: "done", name="plain", durable=False)


def lose_the_workers():
    for period in (leases.LEASE, leases.GRACE):
        clock.advance(period.total_seconds() + 0.1)
        while due.run_due():
            pass


def fill(worker):
    """Everything that this worker is allowed to claim."""
    return list(iter(lambda: leases.claim(worker, WANTED), None))


def failing():
    return list(Execution.objects.filter(FAILING).values_list("error_type", flat=True))


def test_a_plain_function_does_not_run_again_when_its_worker_is_lost(engine):
    run = Run.start("plain")
    engine.claim()
    lose_the_workers()
    assert (run.status, run.error["ErrorType"], engine.claim()) == ("FAILED", "Runtime.WorkerLost", None)
    engine.retry(run)
    assert run.result == "done"


@pytest.mark.parametrize("function", ["plain", "job"])
def test_an_import_error_is_shown_and_counted_until_a_deploy_mends_it(engine, function):
    run = Run.start(function)
    for _ in range(8):
        invocation.close(engine.claim(), NO_IMPORT)
        assert failing() == ["Runtime.ImportModuleError"]
        clock.advance(31)
    assert (run.row.interruptions, run.row.error_message) == (8, "No module named 'shop'")
    engine.settle()
    assert (run.result, failing()) == ("done", [])


def test_an_execution_that_never_imported_says_so_at_its_deadline(engine):
    run = Run.start("job")
    invocation.close(engine.claim(), NO_IMPORT)
    clock.advance(3600)
    due.run_due()
    assert (run.status, "No module named 'shop'" in run.error["ErrorMessage"]) == ("TIMED_OUT", True)


def test_a_handled_import_error_stays_handled_until_the_cause_changes(engine):
    run = Run.start("job")
    invocation.close(engine.claim(), NO_IMPORT)
    actions.mark_handled(ADMIN, run.id)
    clock.advance(31)
    invocation.close(engine.claim(), NO_IMPORT)
    assert failing() == []
    clock.advance(31)
    engine.claim()
    lose_the_workers()
    assert failing() == ["Runtime.WorkerLost"]


@pytest.mark.parametrize("culprit_count", [1, 4])
@pytest.mark.parametrize("culprits_first", [True, False])
def test_only_the_executions_that_kill_their_workers_fail(engine, culprit_count, culprits_first):
    """Innocent steps are slow: each is still running whenever a culprit shares its worker. New work keeps coming."""
    innocents = [] if culprits_first else [Run.start("job") for _ in range(3)]
    culprits, deaths = {}, 0
    while len(culprits) < culprit_count or Execution.objects.filter(ended_at=None).exists():
        if len(culprits) < culprit_count:
            run = Run.start("job")
            culprits[run.id] = run
            innocents += [Run.start("job") for _ in range(2)]
        running = fill(f"worker-{deaths}")
        assert running
        if any(row.id in culprits for row in running):
            lose_the_workers()
            deaths += 1
        else:
            for row in running:
                engine.invoke(row)

    assert {run.status for run in innocents} == {"SUCCEEDED"}
    assert {(run.status, run.error["ErrorType"]) for run in culprits.values()} == {("FAILED", "Runtime.WorkerLost")}
    assert deaths <= culprit_count * limits.LOST_WORKERS_WITHOUT_PROGRESS


def test_neighbours_of_a_culprit_carry_on_beside_other_work(engine):
    suspects = {Run.start("job").id for _ in range(3)}
    for _ in range(limits.LOST_WORKERS_BEFORE_RUNNING_APART):
        fill("doomed")
        lose_the_workers()
    for worker in "abc":
        busy = Run.start("job").id
        claimed = {row.id for row in fill(worker)}
        assert (len(claimed & suspects), busy in claimed) == (1, True)


@pytest.mark.parametrize("excuse", ["deploy", "outage"])
def test_a_deploy_or_an_outage_is_not_held_against_an_execution(engine, excuse):
    run = Run.start("job")
    for _ in range(limits.LOST_WORKERS_WITHOUT_PROGRESS + 1):
        claimed = fill("worker")
        if excuse == "deploy":
            leases.note_draining("worker")
        lose_the_workers()
        if excuse == "outage":
            assert leases.renew(claimed) == set()
    assert (run.status, run.row.lost_workers) == ("RUNNING", 0)
    fill("worker")
    lose_the_workers()
    assert run.row.lost_workers == 1
