import time

import pytest
from aws_durable_execution_sdk_python.config import CompletionConfig, Duration, MapConfig, NestingType, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision

from durable_admin import Limit
from executions.database import clock, sql
from executions.engine.step_limits import queues
from executions.models.step_limit import LimitQueue, Turn
from executions.services import actions, priorities
from tests.engine.step_limits.conftest import most_in_a_window
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually


def moments(provider):
    return [moment for _, moment in provider.calls]


def test_the_rate_holds_across_functions_in_every_window_and_is_filled(engine, provider):
    provider.allows(rate=3, per=600)
    provider.function("other")
    provider.start(0)
    engine.advance(590)  # a fixed window would let three more through ten seconds from here
    runs = [provider.start(who, "other" if who % 2 else "job") for who in range(1, 10)]
    engine.advance(3600)

    assert [run.result for run in runs] == list(range(1, 10))
    assert provider.callers == list(range(10))
    assert most_in_a_window(moments(provider), 600) == 3
    assert moments(provider)[-1] - moments(provider)[0] < 3 * 600 + 60


def test_a_waiter_uses_no_attempt_no_position_and_no_event(engine, provider):
    provider.allows(rate=1, per=600)
    first, second = provider.start("first"), provider.start("second")
    assert (second.row.waiting_for, second.row.ready_at, second.row.token) == ("limit", None, None)
    assert second.history == ["ExecutionStarted", "InvocationCompleted"]
    engine.advance(610)

    (step,) = second.operations
    assert (step.attempt, step.id, second.row.invocations) == (1, first.operation("call").id, 2)
    assert [kind for kind in second.history if kind.startswith("Step")] == ["StepStarted", "StepSucceeded"]


def test_waiters_go_by_priority_and_then_arrival(engine, provider):
    provider.allows(rate=1, per=600)
    for who, priority in [("first", 0), ("a", 0), ("low", -1), ("b", 0), ("urgent", 5), ("c", 0)]:
        run = provider.start(who, priority=priority)
    priorities.set_priority(ADMIN, run.id, 3)
    engine.advance(3600)
    assert provider.callers == ["first", "urgent", "c", "a", "b", "low"]


def test_each_key_has_its_own_share(engine, provider):
    provider.allows(rate=1, per=600)
    for who, tenant in [("a1", "a"), ("a2", "a"), ("b1", 7), ("b2", "7")]:
        provider.start(who, tenant=tenant)
    assert provider.callers == ["a1", "b1"]
    engine.advance(610)
    assert sorted(provider.callers[2:]) == ["a2", "b2"]


def test_each_attempt_takes_a_turn(engine):
    soon = StepConfig(retry_strategy=lambda _, made: RetryDecision(made < 3, Duration.from_seconds(1)))
    tried = []

    def flaky():
        tried.append(clock.estimate().timestamp())
        raise ConnectionError

    limit = Limit("model", rate=1, per=600)
    engine.function(lambda event, context: context.step(flaky, config=soon, limit=limit), name="job")
    assert engine.complete("job").status == "FAILED"
    assert (len(tried), most_in_a_window(tried, 600)) == (3, 1)


def test_turns_that_are_taken_up_late_do_not_bunch_up_with_the_next(engine, provider):
    provider.allows(rate=2, per=600)
    for who in range(6):
        provider.start(who)
    clock.advance(610)
    for _ in range(4):  # no worker comes for those that are called
        queues.run_due()
        clock.advance(590)
    engine.advance(3600)
    assert provider.callers == list(range(6))
    assert most_in_a_window(moments(provider), 600) == 2


def test_a_slow_step_counts_from_its_beginning(engine, provider):
    provider.allows(rate=1, per=0.1)
    provider.hold("slow")
    eventually(lambda: Turn.objects.get().counted_at)
    run = provider.start("next")
    engine.advance(1)
    assert (run.status, provider.running) == ("SUCCEEDED", {"slow"})


def test_deleting_an_execution_makes_no_room(engine, provider):
    provider.allows(rate=1, per=600)
    actions.delete(ADMIN, provider.start("first").id)
    assert provider.start("second").row.waiting_for == "limit"


@pytest.mark.parametrize("nesting", [NestingType.NESTED, NestingType.FLAT])
def test_the_items_of_a_map(engine, provider, nesting):
    limit = Limit("model", rate=4, per=600)

    @engine.function
    def batch(event, context):
        def item(branch, value, index, items):
            return branch.step(lambda: provider.call(value), limit=limit)

        return context.map(range(10), item, config=MapConfig(nesting_type=nesting)).get_results()

    assert engine.complete("batch").result == sorted(provider.callers) == list(range(10))
    assert most_in_a_window(moments(provider), 600) == 4


def test_the_branches_that_a_parallel_leaves_behind_use_no_turn(engine, provider):
    provider.allows(rate=1, per=600)

    @engine.function
    def race(event, context):
        def item(branch, value, index, items):
            return branch.step(lambda: provider.call("racer"), limit=provider.limit)

        context.map(range(4), item, config=MapConfig(completion_config=CompletionConfig(min_successful=1)))
        context.wait(7200)

    engine.start("race")
    provider.start("next")
    engine.advance(610)
    assert provider.callers == ["racer", "next"]


def test_waiters_cost_nothing_until_their_turn_and_a_call_reads_only_the_front(engine, provider, monkeypatch):
    provider.allows(rate=1, per=600)
    runs = [provider.start(who) for who in range(30)]
    rows_read, run = [], sql.run
    monkeypatch.setattr(sql, "run", lambda *arguments: rows_read.append(len(rows := run(*arguments))) or rows)
    engine.advance(590)
    assert len(rows_read) < 30
    engine.advance(20)
    assert (provider.callers, max(rows_read)) == ([0, 1], 2)
    assert [run.row.invocations for run in runs[2:]] == [1] * 28


def test_a_called_waiter_goes_before_its_functions_backlog(engine, provider):
    provider.allows(rate=1, per=600)
    provider.start("first")
    waiter = provider.start("waiter")
    Run.start("job", {"who": "backlog"})
    clock.advance(610)
    queues.run_due()
    assert engine.claim().id == waiter.id


def test_a_limit_that_is_idle_leaves_no_rows(engine, provider):
    provider.allows(rate=5)
    provider.start("only", tenant="a")
    engine.advance(120)
    assert not Turn.objects.exists()
    assert not LimitQueue.objects.exists()


def test_a_turn_within_a_moment_is_awaited_in_place(engine, provider, monkeypatch):
    monkeypatch.setattr(queues, "lead_seconds", 60)
    limit = Limit("model", rate=1, per=0.1)

    @engine.function
    def loop(event, context):
        return [context.step(lambda: time.time(), limit=limit) for _ in range(3)]

    run = engine.start("loop")
    assert (most_in_a_window(run.result, 0.1), run.row.invocations) == (1, 1)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Limit("model"), "needs a rate, a concurrency or both"),
        (lambda: Limit("a/b", rate=1), "A limit's name"),
        (lambda: Limit("model", rate=0.5), "rate must be a whole number"),
        (lambda: Limit("model", rate=True), "rate must be a whole number"),
        (lambda: Limit("model", rate=1, per=float("nan")), "per must be a number of seconds"),
        (lambda: Limit("model", concurrency=0), "concurrency must be a whole number from 1"),
        (lambda: Limit("model", rate=1).for_key(None), "must be text"),
        (lambda: Limit("model", rate=1).for_key(""), "from 1 to 256"),
    ],
)
def test_a_bad_declaration_says_what_is_wrong(declare, message):
    with pytest.raises((TypeError, ValueError), match=message):
        declare()
