import asyncio

from durable_admin import Limit
from executions.database import clock
from executions.engine import store
from executions.engine.step_limits import queues, turns
from executions.handlers.lambda_context import LambdaContext
from executions.handlers.sdk import driver
from executions.models.step_limit import Turn
from executions.services import actions
from tests.engine.step_limits.conftest import most_in_a_window
from tests.support.runs import ADMIN


def test_an_async_step_with_an_undo_under_constant_replay(engine):
    limit, began, undone = Limit("model", rate=1, per=600, concurrency=1), [], []

    async def call(number):
        await asyncio.sleep(0)
        began.append(clock.estimate().timestamp())
        return number

    @engine.function
    def job(event, context):
        for number in range(3):
            context.step(lambda number=number: call(number), limit=limit, undo=undone.append)
        raise ValueError

    engine.replays_often = True
    assert engine.complete("job").status == "FAILED"
    assert (len(began), most_in_a_window(began, 600), undone) == (3, 1, [2, 1, 0])


def test_an_at_most_once_step_that_only_waited_is_retried_without_a_question(engine, provider):
    provider.allows(rate=1, per=600)
    provider.start("first")
    run = provider.start("payment", once=True)
    actions.stop(ADMIN, run.id)
    engine.retry(run)
    assert (run.result, provider.callers) == ("payment", ["first", "payment"])


def test_a_waiter_times_out_at_its_deadline_and_leaves_the_queue(engine, provider):
    provider.allows(rate=1, per=2 * 86400)
    provider.start("first")
    run = provider.start("late")
    engine.advance(5 * 86400)
    assert (run.status, provider.callers, Turn.objects.count()) == ("TIMED_OUT", ["first"], 0)


def test_a_replay_check_takes_no_turn_and_a_waiter_survives_the_limits_removal(engine, provider):
    provider.allows(rate=1, per=600)
    provider.start("first")
    run = provider.start("waiter")
    row, before = run.row, list(Turn.objects.values())
    started, handler = store.first_event(row), engine.functions["job", "$LATEST"].handler
    outcome = driver.replay(handler, row, run.operations, started.payload, LambdaContext(row, started))
    assert (outcome.status, list(Turn.objects.values())) == ("INTERRUPTED", before)

    engine.function(lambda event, context: context.step(lambda: "unlimited", name="call"), name="job")
    engine.advance(610)
    assert run.result == "unlimited"


def test_a_long_execution_that_is_next_in_line_stays_for_its_turn(engine, monkeypatch):
    monkeypatch.setattr(queues, "lead_seconds", queues.LEAD_SECONDS)
    monkeypatch.setattr("executions.handlers.sdk.turn_waiters._STAY_FOR_AN_OPERATION", 0.03)
    limit, polls = Limit("model", rate=1, per=1.5), []

    def scheduler_looks(execution_id, called=turns.called):
        polls.append(execution_id)
        if len(polls) == 5:  # longer than it would stay if it were not next
            clock.advance(1.5)
        queues.run_due()
        return called(execution_id)

    monkeypatch.setattr(turns, "called", scheduler_looks)
    engine.function(lambda event, context: [context.step(lambda: 1, limit=limit) for _ in range(2)], name="job")
    run = engine.start("job")
    assert (run.result, run.row.invocations) == ([1, 1], 1)
