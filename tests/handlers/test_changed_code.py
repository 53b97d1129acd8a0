"""What a live execution does when its code has changed under it, and what a dry replay finds."""

import pytest
from aws_durable_execution_sdk_python.config import CompletionConfig, ParallelConfig

from executions.errors import MISMATCH, NotFound
from executions.services import actions
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN


def flow(calls, *names, swallow=False):
    """A handler that runs these steps in a child context. "ask" is a callback."""

    def body(child):
        for name in names:
            try:
                if name == "ask":
                    child.wait_for_callback(lambda callback_id: calls.append("ask"), name="ask")
                else:
                    child.step(lambda name=name: calls.append(name) or 1 / (name != "broken"), name, NO_RETRY)
            except Exception:
                if not swallow:
                    raise

    return lambda event, context: context.run_in_child_context(body, name="body")


@pytest.mark.parametrize(
    ("changed", "difference"),
    [
        (("a", "new", "b", "ask", "z"), "recorded Step 'b', and the code now asks for Step 'new'"),
        (("b", "a", "ask", "z"), "recorded Step 'a', and the code now asks for Step 'b'"),
        (("a", "ask", "z"), "recorded Step 'b', and the code now asks for WaitForCallback 'ask'"),
        (("a", "b"), "recorded WaitForCallback 'ask', and the code now asks for nothing more"),
    ],
)
def test_nothing_runs_after_a_mismatch_and_a_rollback_loses_nothing(engine, changed, difference):
    calls = []
    engine.function(flow(calls, "a", "b", "ask", "z"), name="flow")
    run = engine.start("flow")
    engine.function(flow(calls, *changed, swallow=True), name="flow")
    engine.answer(run)
    assert (run.status, run.error["ErrorType"], calls) == ("FAILED", MISMATCH, ["a", "b", "ask"])
    assert difference in run.error["ErrorMessage"]
    assert run.history[-3:] == ["CallbackSucceeded", "InvocationCompleted", "ExecutionFailed"]

    engine.function(flow(calls, "a", "b", "ask", "z"), name="flow")
    engine.retry(run)
    assert (run.status, calls) == ("SUCCEEDED", ["a", "b", "ask", "z"])


def test_a_rejection_that_met_a_mismatch_still_reaches_the_handler(engine):
    calls = []
    engine.function(flow(calls, "a", "ask", "z", swallow=True), name="flow")
    run = engine.start("flow")
    engine.function(flow(calls, "renamed", "ask"), name="flow")
    actions.fail_callback(ADMIN, run.callbacks[0])
    engine.settle()
    engine.function(flow(calls, "a", "ask", "z", swallow=True), name="flow")
    engine.retry(run)
    assert (run.status, calls) == ("SUCCEEDED", ["a", "ask", "z"])


def test_an_execution_stays_on_its_version(engine):
    calls = []
    engine.function(flow(calls, "ask", "old"), name="flow", version=1)
    run = engine.start("flow")
    engine.function(flow(calls, "new"), name="flow", version=2)
    engine.answer(run)
    assert (run.row.version, engine.start("flow").row.version, calls) == ("1", "2", ["ask", "old", "new"])


def test_a_failure_is_retried_on_a_version_that_replays_it(engine):
    calls = []
    engine.function(flow(calls, "a", "broken"), name="flow", version=1)
    run = engine.start("flow")
    engine.function(flow(calls, "a", "mended"), name="flow", version=2)
    with pytest.raises(NotFound):
        engine.retry(run, version="3")
    engine.retry(run, version="2")
    assert (run.status, run.row.version, calls) == ("SUCCEEDED", "2", ["a", "broken", "mended"])


def test_a_version_that_does_not_replay_runs_no_step_in_any_branch(engine):
    calls = []

    def both(*sequences):
        config = ParallelConfig(completion_config=CompletionConfig.all_completed())
        branches = [lambda branch, names=names: flow(calls, *names)(None, branch) for names in sequences]
        return lambda event, context: context.parallel(branches, config=config).throw_if_error()

    engine.function(both(["broken"], ["b", "broken"]), name="flow", version=1)
    run = engine.start("flow")
    engine.function(both(["mended"], ["renamed", "mended"]), name="flow", version=2)
    calls.clear()
    engine.retry(run, version="2")
    assert (run.status, run.error["ErrorType"], run.row.version, calls) == ("FAILED", MISMATCH, "1", [])
