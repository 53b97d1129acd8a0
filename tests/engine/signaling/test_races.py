"""Branches that race for signals: the losers' signals go back to the mailbox."""

import pytest
from aws_durable_execution_sdk_python.config import CompletionConfig, NestingType, ParallelConfig

from executions.engine.checkpoints.invocation import Invocation, Report
from executions.engine.checkpoints.updates import Update
from executions.engine.ending import Outcome
from tests.support.runs import Run

WAITS = {
    "directly": lambda branch, name: branch.wait_for_signal(name).data,
    "in a child context": lambda branch, name: branch.run_in_child_context(lambda c: c.wait_for_signal(name).data),
}


@pytest.mark.parametrize("how", WAITS)
@pytest.mark.parametrize("nesting", NestingType)
def test_each_race_takes_one_of_the_signals_that_are_all_there(engine, send, nesting, how):
    config = ParallelConfig(nesting_type=nesting, completion_config=CompletionConfig(min_successful=1))

    @engine.function
    def racer(event, context):
        branches = [lambda branch, name=name: WAITS[how](branch, name) for name in "abcd"]
        return [context.parallel(branches, name=f"race {number}", config=config).get_results() for number in range(12)]

    run = Run.start("racer")
    for number in range(12):
        send(run, "abcd"[number % 4], number, settle=False)
    engine.settle()

    assert sorted(run.result) == [[number] for number in range(12)]
    assert sum(row.is_signal_wait and row.status == "SUCCEEDED" for row in run.operations) == 12

    # This enters the first race again, with its losers, and discards the other races.
    first_winner = next(row for row in run.operations if row.is_signal_wait and row.status == "SUCCEEDED")
    engine.retry(run, from_operation=first_winner.id)
    assert sorted(run.result) == [[number] for number in range(12)]


@pytest.mark.parametrize("in_an_earlier_invocation", [False, True])
def test_a_branch_that_finished_too_late_is_unfinished_again(engine, collector, send, in_an_earlier_invocation):
    run = Run.start(collector)
    send(run, "item", 1, settle=False)
    invocation = Invocation(engine.claim())
    late = [
        Update("race", "CONTEXT", "START", sub_type="Parallel", path="/1"),
        Update("loser", "CONTEXT", "START", parent_id="race", path="/1/~a"),
        Update("wait", "CALLBACK", "START", parent_id="loser", path="/1/~a/1", options={"signals": ["item"]}),
        Update("loser", "CONTEXT", "SUCCEED", payload="1"),
    ]
    invocation.checkpoint(Report(late))
    if in_an_earlier_invocation:
        invocation.finish(Outcome("INTERRUPTED"), Report())
        invocation = Invocation(engine.claim())

    after = Update("after", "CALLBACK", "START", path="/2", options={"signals": ["item"]})
    invocation.checkpoint(Report([Update("race", "CONTEXT", "SUCCEED", options={"losers": {"loser": "/1/~a"}}), after]))

    _, loser, wait, taker = run.operations
    assert [(row.status, row.result, row.abandoned) for row in (loser, wait)] == [("STARTED", None, True)] * 2
    assert taker.result_value["data"] == 1
