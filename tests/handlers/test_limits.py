"""The limits on one execution's depth, operations and log."""

import pytest
from aws_durable_execution_sdk_python.config import ChildConfig

from executions import limits
from executions.database import clock
from executions.engine.checkpoints import checkpoint
from executions.engine.checkpoints.updates import Update
from executions.engine.state import Change, State
from executions.errors import Invalid
from tests.support.engine import NO_RETRY
from tests.support.runs import Run


@pytest.mark.parametrize("virtual", [False, True])
def test_contexts_nest_to_the_limit_and_no_deeper(engine, virtual):
    def nest(depth, context):
        if not depth:
            return context.step(lambda: "bottom")
        return context.run_in_child_context(
            lambda child: nest(depth - 1, child), config=ChildConfig(is_virtual=virtual)
        )

    engine.function(nest)
    assert engine.start("nest", limits.CONTEXT_DEPTH).result == "bottom"
    assert f"at most {limits.CONTEXT_DEPTH} deep" in engine.start("nest", 10_000).error["ErrorMessage"]


def test_the_operation_past_the_limit_never_runs_and_a_retry_works_at_the_limit(engine, monkeypatch):
    monkeypatch.setattr(limits, "OPERATIONS", 3)
    calls = []

    @engine.function
    def count(steps, context):
        context.wait(1)
        for number in range(steps):
            context.step(lambda number=number: calls.append(number) or 1 / (len(calls) != 2), config=NO_RETRY)

    run = engine.complete("count", 2)
    engine.retry(run)
    assert (run.status, calls) == ("SUCCEEDED", [0, 1, 1])
    run = engine.complete("count", 3)
    assert ("at most 3 operations" in run.error["ErrorMessage"], calls[3:]) == (True, [0, 1])
    assert [operation.status for operation in run.operations] == ["SUCCEEDED"] * 3


def test_a_map_past_the_limit_is_refused_before_any_item_runs(engine):
    engine.function(lambda event, context: context.map(range(limits.OPERATIONS + 1), print), name="huge")
    run = engine.start("huge")
    assert ("at most 100,000 operations" in run.error["ErrorMessage"], run.operations) == (True, [])


def test_the_engine_holds_a_remote_handler_to_the_same_limits(engine):
    engine.function(lambda event, context: None, name="remote")
    execution = Run.start("remote").row
    nested = [Update(f"c{n}", "CONTEXT", "START", f"c{n - 1}" if n else "") for n in range(limits.CONTEXT_DEPTH + 1)]
    checkpoint.apply(Change(State(execution), clock.now()), nested[:-1], None)
    with pytest.raises(Invalid, match="deep"):
        checkpoint.apply(Change(State(execution), clock.now()), nested, None)
    execution.operation_count = limits.OPERATIONS
    with pytest.raises(Invalid, match="100,000 operations"):
        checkpoint.apply(Change(State(execution), clock.now()), nested[:1], None)


@pytest.mark.parametrize(("lines", "last"), [(3, "line 2"), (50, "The log is cut here")])
def test_a_long_log_is_cut_and_lines_that_replay_repeats_do_not_count(engine, monkeypatch, lines, last):
    monkeypatch.setattr(limits, "LOG_LINES", 4)

    @engine.function
    def chatty(event, context):
        context.logger.info("at every invocation")
        context.step(lambda step: 1 / (step.attempt > 5))
        for number in range(lines):
            context.logger.info("line %d", number)

    run = engine.complete("chatty")
    stored = list(run.row.logs.order_by("id").values_list("message", flat=True))
    assert (run.status, stored[:4]) == ("SUCCEEDED", ["at every invocation", "line 0", "line 1", "line 2"])
    assert (len(stored), stored[-1].startswith(last)) == (min(lines + 1, 5), True)
