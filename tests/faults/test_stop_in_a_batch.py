"""A stop that lands while one branch runs a step and another waits for a moment that passes meanwhile."""

import threading
import time

import pytest
from aws_durable_execution_sdk_python.config import Duration, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision

from executions.services import actions
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually

IN_A_SECOND = StepConfig(retry_strategy=lambda error, attempts: RetryDecision.retry(Duration.from_seconds(1)))
SLEEPERS = {
    "backoff": lambda branch: branch.step(lambda step: 1 / (step.attempt - 1), config=IN_A_SECOND),
    "wait": lambda branch: branch.wait(1),
}


@pytest.mark.parametrize("sleeper", SLEEPERS)
def test_the_invocation_ends_and_keeps_the_running_steps_result(engine, sleeper):
    stopped = threading.Event()

    def slow():
        stopped.wait(60)
        time.sleep(1.5)
        return "kept"

    engine.function(
        lambda event, context: (
            context.parallel([SLEEPERS[sleeper], lambda branch: branch.step(slow, name="slow")]).total_count
        ),
        name="both",
    )
    run = Run.start("both")
    invocation = threading.Thread(target=engine.invoke, args=[engine.claim()], daemon=True)
    invocation.start()
    eventually(lambda: run.operation("slow") and any(operation.due_at for operation in run.operations))
    actions.stop(ADMIN, run.id)
    stopped.set()

    invocation.join(60)
    assert not invocation.is_alive()
    assert (run.row.token, run.result_of("slow")) == (None, "kept")
