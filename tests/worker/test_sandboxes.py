import pytest

from executions.errors import NeedsDecision
from executions.models import Execution
from executions.services import actions
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually


@pytest.fixture(scope="module", autouse=True)
def product(launch_for_module):
    return launch_for_module("up", "--functions", "tests.worker.handlers")


def test_a_timed_out_steps_subprocess_is_dead_before_the_next_attempt(tmp_path):
    run = Run.start("leaves_a_subprocess", str(tmp_path / "pid")).ended()
    assert run.result is False
    assert [event.error["ErrorType"] for event in run.events if event.error] == ["Sandbox.Timedout"]


def test_an_exit_is_a_completed_invocation_and_its_last_log_line_survives():
    run = Run.start("exits").ended()
    assert run.history[1:4] == ["StepStarted", "InvocationCompleted", "StepFailed"]
    assert run.events[2].error == {
        "ErrorType": "Runtime.ExitError",
        "ErrorMessage": "The sandbox exited with status 7.",
    }
    assert (run.status, run.logs) == ("FAILED", ["last words"])


def test_a_plain_function_that_times_out_is_not_run_again():
    run = Run.start("plain-hangs").ended()
    assert (run.status, run.error["ErrorType"], run.row.invocations) == ("FAILED", "Sandbox.Timedout", 1)


def test_a_killed_payment_needs_a_decision_before_it_runs_again(tmp_path):
    run = Run.start("blocks", str(tmp_path))
    eventually((tmp_path / "began").exists)
    actions.stop(ADMIN, run.id, kill=True)
    eventually(lambda: run.row.token is None)
    with pytest.raises(NeedsDecision):
        actions.retry(ADMIN, run.id)


def test_a_payment_that_dies_after_its_execution_was_retried_is_not_repeated(tmp_path):
    run = Run.start("blocks", str(tmp_path))
    eventually((tmp_path / "began").exists)
    actions.stop(ADMIN, run.id)
    actions.retry(ADMIN, run.id)
    Execution.objects.filter(id=run.id).update(kill=True)  # stands for a crash
    assert (run.ended().error["ErrorType"], run.row.invocations) == ("Execution.NeedsDecision", 1)


def test_a_map_of_500_slow_orm_steps_stays_well_within_100_connections():
    result = Run.start("crowd").ended(seconds=300).result
    assert result["succeeded"] == 500
    assert result["most_connections"] < 60
