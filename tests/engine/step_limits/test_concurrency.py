import random
import threading
from contextlib import suppress

import pytest

from durable_admin import Limit
from executions.database import clock
from executions.engine.checkpoints import invocation
from executions.engine.ending import Outcome
from executions.engine.retrying.retry import Request
from executions.engine.step_limits import declarations, queues
from executions.errors import Conflict, error_object
from executions.formats.bounds import Bounds
from executions.models.step_limit import StepLimit, Turn
from executions.services import actions, step_limits
from tests.engine.step_limits.conftest import most_in_a_window
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually

CRASH = Outcome("CRASHED", error=error_object("Runtime.ExitError", "Killed."))


def test_a_stopped_executions_running_step_still_counts(engine, provider):
    provider.allows(concurrency=1)
    holder, waiter = provider.hold("holder"), provider.start("waiter")
    actions.stop(ADMIN, holder.id)
    engine.advance(3)
    assert provider.callers == ["holder"]
    provider.let_go("holder")
    engine.settle()
    assert waiter.result == "waiter"


def test_a_lost_worker_gives_its_turn_back(engine, provider):
    provider.allows(concurrency=1)
    holder, waiter = provider.hold("holder", once=True), provider.start("waiter")
    engine.advance(20)  # nobody renews its lease
    assert (holder.status, waiter.status) == ("FAILED", "SUCCEEDED")
    assert provider.callers == ["holder", "waiter"]


def test_stopped_and_paused_waiters_are_passed_over_and_a_paused_one_keeps_its_place(engine, provider):
    provider.allows(concurrency=1)
    provider.hold("holder")
    stopped, paused, last = (provider.start(who) for who in ("stopped", "paused", "last"))
    actions.stop(ADMIN, stopped.id)
    actions.pause(ADMIN, paused.id)
    provider.let_go("holder")
    engine.settle()
    assert last.status == "SUCCEEDED"

    provider.hold("again")
    provider.start("newcomer")
    actions.resume(ADMIN, paused.id)
    actions.retry(ADMIN, stopped.id, request=Request())
    engine.settle()
    provider.let_go("again")
    engine.settle()
    assert provider.callers == ["holder", "last", "again", "paused", "newcomer", "stopped"]


def test_a_cancelled_waiter_neither_runs_nor_holds_up_the_next(engine, provider):
    provider.allows(concurrency=1)

    @engine.function
    def booking(event, context):
        context.step(lambda: "seat", undo=lambda seat: provider.call("undone"))
        context.step(lambda: provider.call("cancelled"), limit=provider.limit)

    provider.hold("holder")
    cancelled = engine.start("booking")
    provider.start("next")
    actions.cancel(ADMIN, cancelled.id)
    engine.settle()
    provider.let_go("holder")
    engine.settle()
    assert (cancelled.status, provider.callers) == ("STOPPED", ["holder", "undone", "next"])


def test_a_waiter_that_no_worker_can_run_does_not_block_the_rest(engine, provider):
    provider.allows(concurrency=1)
    provider.function("removed")
    provider.hold("holder")
    stranded, waiter = provider.start("stranded", "removed"), provider.start("waiter")
    removed = engine.functions.pop(("removed", "$LATEST"))
    provider.let_go("holder")
    engine.advance(queues.KEPT_SECONDS + 2)
    assert waiter.status == "SUCCEEDED"
    engine.add([removed])
    engine.settle()
    assert stranded.status == "SUCCEEDED"


def test_a_step_that_crashes_at_each_turn_still_fails_its_execution(engine):
    limit = Limit("model", rate=1, per=600)
    engine.function(lambda event, context: context.step(lambda: exit(3), limit=limit), name="job")
    run = engine.complete("job")
    assert "5 invocations in a row made no progress" in run.error["ErrorMessage"]


def test_branches_hand_their_turns_on_without_a_replay(engine):
    limit, lock, running, seen = Limit("model", concurrency=2), threading.Lock(), set(), []

    def call(value):
        with lock:
            running.add(value)
            seen.append(len(running))
        eventually(lambda: len(seen) > 2 or (len(seen), Turn.objects.filter(state="WAITING").count()) == (2, 10))
        with lock:
            running.remove(value)
        return value

    @engine.function
    def batch(event, context):
        return context.map(
            range(12), lambda branch, value, *_: branch.step(lambda: call(value), limit=limit)
        ).total_count

    run = engine.start("batch")
    assert (run.result, len(seen), max(seen)) == (12, 12, 2)
    assert run.row.invocations < 4


def test_an_admins_change_applies_to_those_that_wait_and_outlasts_a_deploy(engine, provider):
    provider.allows(concurrency=2)
    provider.start("before")
    step_limits.change(ADMIN, "model", {"concurrency": 0})
    held = provider.start("held")
    declarations.publish([("model", Bounds(None, 1, 3))])
    engine.advance(300)
    assert held.row.waiting_for == "limit"
    step_limits.change(ADMIN, "model", {"concurrency": None})
    engine.settle()
    assert held.status == "SUCCEEDED"


def test_an_old_worker_does_not_bring_its_bounds_back(engine):
    old, new, in_a_handler = Bounds(100, 1, None), Bounds(5, 1, None), Bounds(7, 1, None)
    declarations.publish([("model", old)])
    declarations.publish([("model", new)])
    assert declarations.in_force("model", old, "job") == new
    assert declarations.in_force("model", in_a_handler, "job") == in_a_handler
    declarations.publish([("model", Bounds(60, 60, 9)), ("model", Bounds(5, 1, 2))])
    assert StepLimit.objects.get().in_force == Bounds(60, 60, 2)


@pytest.mark.parametrize("seed", range(5))
def test_whatever_happens_no_bound_is_passed_and_no_turn_is_lost(engine, provider, seed):
    provider.allows(rate=3, per=40, concurrency=2)
    chance, runs, holders = random.Random(seed), [], {}

    def operate(action, **options):
        with suppress(Conflict):
            action(ADMIN, chance.choice(runs).id, **options)

    def hold(who):
        engine.settle()
        use = step_limits.get(ADMIN, "model")
        if use.total.running < 2 and use.begun < 3 and not use.total.waiting:
            holders[who] = provider.hold(who)
            runs.append(holders[who])

    def let_go():
        if holders:
            who = chance.choice(sorted(holders))
            provider.let_go(who)
            del holders[who]

    def pass_time():
        for who in list(holders):  # which would lose their leases, and yet go on running
            provider.let_go(who)
            del holders[who]
        clock.advance(chance.choice([1, 6, 25]))

    def start(who):
        runs.append(Run.start("job", {"who": who}, priority=chance.randrange(3)))

    def invoke():
        if claimed := engine.claim():
            engine.invoke(claimed)

    def crash():
        if (claimed := engine.claim()) is not None:
            invocation.close(claimed, CRASH)

    call = provider.call
    provider.call = lambda who: overlaps.append(len(provider.running) + 1) or call(who)
    overlaps = []
    runs.append(provider.start(-1))
    for number in range(70):
        moves = [
            *[lambda: start(number)] * 2,  # noqa: B023
            lambda: hold(number),  # noqa: B023
            *[invoke] * 3,
            *[queues.run_due] * 2,
            *(let_go, pass_time, crash),
            *(lambda action=action: operate(action) for action in (actions.stop, actions.pause, actions.resume)),
            lambda: operate(actions.retry, request=Request()),
        ]
        chance.choice(moves)()
    pass_time()
    for run in runs:
        if run.row.paused_at:
            actions.resume(ADMIN, run.id)
    engine.advance(3600)

    assert max(overlaps) <= 2
    assert most_in_a_window([moment for _, moment in provider.calls], 40) <= 3
    assert len(provider.callers) == len(set(provider.callers))
    assert {run.status for run in runs} <= {"SUCCEEDED", "STOPPED"}
    assert not Turn.objects.exists()
