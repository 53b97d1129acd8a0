import threading

import pytest
from aws_durable_execution_sdk_python.config import CompletionConfig, MapConfig, NestingType, ParallelConfig

from executions.errors import CallbackClosed
from executions.services import actions
from tests.support.runs import ADMIN

FIRST_SUCCESS = ParallelConfig(completion_config=CompletionConfig.first_successful())


@pytest.mark.parametrize("nesting", NestingType)
def test_a_map_keeps_its_concurrency_limit_and_survives_replay(engine, nesting):
    gate, calls = threading.BoundedSemaphore(3), []

    def work(number):
        assert gate.acquire(blocking=False)
        calls.append(number)
        gate.release()
        return number * 2

    def item(branch, number, index, items):
        doubled = branch.step(lambda: work(number))
        branch.wait(10)
        return branch.map([doubled], lambda inner, value, *_: inner.step(lambda: value + 1)).get_results()[0]

    config = MapConfig(max_concurrency=3, nesting_type=nesting)
    engine.function(lambda event, context: context.map(range(9), item, config=config).get_results(), name="m")
    assert engine.complete("m").result == [number * 2 + 1 for number in range(9)]
    assert sorted(calls) == list(range(9))


def test_a_result_too_large_for_one_checkpoint_is_rebuilt_from_its_items(engine):
    calls = []

    @engine.function
    def large(event, context):
        batch = context.map(range(8), lambda branch, n, *_: branch.step(lambda: calls.append(n) or str(n) * 200_000))
        context.wait(1)
        return [text[0] + str(len(text)) for text in batch.get_results()]

    run = engine.complete("large")
    assert run.result == [f"{n}200000" for n in range(8)]
    assert (len(calls), run.operations[0].replay_children) == (8, True)


def test_the_losers_callback_is_no_longer_offered(engine):
    asked, sent = threading.Event(), []

    def loser(branch):
        return branch.wait_for_callback(lambda callback_id: sent.append(callback_id) or asked.set())

    @engine.function
    def race(event, context):
        batch = context.parallel([loser, lambda branch: branch.step(lambda: asked.wait(30))], config=FIRST_SUCCESS)
        context.wait(60)
        return [item.status.value for item in batch.all]

    run = engine.start("race")
    assert (run.callbacks, run.row.waiting_for) == ([], "timer")
    with pytest.raises(CallbackClosed, match="went on without it"):
        actions.succeed_callback(ADMIN, sent[0])
    engine.run(run.id)
    assert run.result == ["STARTED", "SUCCEEDED"]


def test_a_short_wait_goes_on_beside_a_branch_that_is_still_running(engine):
    woke = threading.Event()

    def waiter(branch):
        branch.wait(1)
        branch.step(woke.set)

    @engine.function
    def both(event, context):
        return context.parallel([waiter, lambda branch: branch.step(lambda: woke.wait(60))]).get_results()

    run = engine.start("both")
    assert (run.result, run.row.invocations) == ([None, True], 1)


def test_a_callback_answered_by_its_own_submitter_goes_on_beside_an_hours_wait(engine):
    def approve(branch):
        answer = branch.wait_for_callback(
            lambda callback_id: actions.succeed_callback(ADMIN, callback_id, "yes") and None
        )
        branch.step(lambda: answer, name="after")

    engine.function(lambda event, context: context.parallel([approve, lambda b: b.wait(3600)]).total_count, name="f")
    run = engine.start("f")
    assert (run.status, run.result_of("after")) == ("RUNNING", "yes")


@pytest.mark.parametrize("nesting", NestingType)
def test_an_answer_that_only_a_sibling_was_told_of_is_not_lost(engine, nesting):
    suspended, sent = threading.Event(), []

    def waiter(branch):
        callback = branch.create_callback()
        sent.append(callback.callback_id)
        try:
            return callback.result()
        finally:
            suspended.set()

    def answerer(branch):
        branch.step(lambda: suspended.wait(30) and actions.succeed_callback(ADMIN, sent[0], "late") and None)
        branch.step(lambda: None)

    config = ParallelConfig(nesting_type=nesting)
    engine.function(lambda event, context: context.parallel([waiter, answerer], config=config).get_results(), name="f")
    assert engine.start("f").result == ["late", None]


def test_an_answer_that_its_branch_used_causes_no_extra_invocation(engine):
    @engine.function
    def prompt(event, context):
        context.wait_for_callback(lambda callback_id: actions.succeed_callback(ADMIN, callback_id) and None)
        context.wait(60)

    assert engine.start("prompt").row.invocations == 1
