"""When a worker kills a sandbox whose invocation it no longer holds."""

import pytest

from executions.models import Execution
from executions.worker import invoke
from executions.worker.occupancy import Running
from executions.worker.watch import Sandbox
from tests.support.runs import Run


def faults(now, spared_until=0):
    """Of a sandbox whose invocation's token is gone."""
    sandbox = Sandbox(None, None, None, shared=False)
    running = Running(Execution(timeout=900), since=now, cancelled=True, spared_until=spared_until)
    sandbox.occupancy.running["token"] = running
    return [outcome.error["ErrorType"] for outcome in sandbox.faults(now).values()]


def test_a_sandbox_that_has_ended_its_invocation_is_left_to_admit_the_next_execution():
    assert faults(now=100, spared_until=101) == []


@pytest.mark.parametrize("spared_until", [0, 99])
def test_one_that_is_still_in_its_handler_or_takes_too_long_is_killed(spared_until):
    assert faults(now=100, spared_until=spared_until) == ["Runtime.Killed"]


def test_the_sandbox_says_so_before_it_gives_up_its_token(engine):
    engine.function(lambda event, context: 1, name="job")
    run, tokens = Run.start("job"), []
    claimed, handler = engine.claim(), engine.functions["job", "$LATEST"].handler
    invoke.run(claimed, handler, engine.database, lambda: False, lambda: tokens.append(run.row.token))
    assert (tokens, run.result) == ([claimed.token], 1)
