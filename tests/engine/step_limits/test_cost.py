"""What a limited step costs the database and the window, which decides how full a fast limit can be kept."""

import pytest

from durable_admin import Limit
from executions.database import clock
from executions.engine.step_limits import queues, turns
from executions.engine.step_limits.turns import Place
from executions.models.step_limit import Turn
from executions.services import actions
from tests.support.database import note_statements
from tests.support.runs import ADMIN, Run


@pytest.fixture
def statements(monkeypatch):
    return note_statements(monkeypatch)


def asker(engine):
    """A function that asks for a turn as the step of a new invocation would."""
    Run.start("job", {"who": "asker"})
    claimed = engine.claim()
    return lambda: turns.ask(claimed, Place("step", queues.id_of("model", "")), "model", None)


def keep_queue_from_falling_due(monkeypatch):
    monkeypatch.setattr(queues, "_CHECK_SECONDS", 60)


def test_a_free_turn_takes_four_statements_and_asking_twice_takes_one_turn(engine, provider, statements, monkeypatch):
    keep_queue_from_falling_due(monkeypatch)
    provider.allows(rate=3, per=600)
    provider.start("first")
    ask = asker(engine)
    statements.clear()
    granted = ask()
    from_the_lock = statements[statements.index(queues._LOCK) :]
    assert len(from_the_lock) == 4
    assert ask().turn_id == granted.turn_id == Turn.objects.get(state="RUNNING").id


def test_joining_waiters_takes_one_statement_and_asking_twice_takes_one_place(
    engine, provider, statements, monkeypatch
):
    keep_queue_from_falling_due(monkeypatch)
    provider.allows(rate=1, per=600)
    provider.start("first")
    waiter = provider.start("waiter")
    assert waiter.row.checkpoints <= 1  # its wait was written with the end of its invocation
    ask = asker(engine)
    statements.clear()
    assert (ask(), len(statements)) == (None, 1)
    assert (ask(), Turn.objects.filter(state="WAITING").count()) == (None, 2)


def test_calling_waiters_takes_two_more_statements_for_each(engine, provider, statements):
    provider.allows(rate=10, per=600)
    for who in range(20):
        provider.start(who)
    clock.advance(610)
    statements.clear()
    queues.run_due()
    assert Turn.objects.filter(state="CALLED").count() == 10
    assert len(statements) < 2 * 10 + 15


def test_a_stop_is_heard_by_a_step_that_sleeps_until_its_turn(engine, provider, monkeypatch):
    monkeypatch.setattr(queues, "lead_seconds", 60)
    limit, ask = Limit("model", rate=1, per=0.5), turns.ask

    def ask_and_stop(execution, *more):
        granted = ask(execution, *more)
        if provider.calls:
            actions.stop(ADMIN, execution.id)
        return granted

    monkeypatch.setattr(turns, "ask", ask_and_stop)

    @engine.function
    def loop(event, context):
        return [context.step(lambda: provider.call("called"), limit=limit) for _ in range(2)]

    assert (engine.start("loop").status, provider.callers) == ("STOPPED", ["called"])
    assert not Turn.objects.exclude(state="DONE").exists()
