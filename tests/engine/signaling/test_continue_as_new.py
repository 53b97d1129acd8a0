"""What follows a chain, and what stays behind."""

import threading
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from executions.database import clock
from executions.engine import waiting
from executions.engine.signaling import chains, continuation
from executions.errors import Conflict, NameTaken
from executions.models import Execution
from executions.retention import purge
from executions.services import actions, retention, signals
from tests.support.runs import ADMIN, Run


def latest(run):
    return Run(chains.latest(run.row).id)


@pytest.fixture
def counter(engine):
    """Takes one signal in each execution, and carries on the list of their data until `end`."""

    @engine.function(search=["customer", "round"], idempotency_key="event", execution_timeout=1000)
    def counter(event, context):
        signal, items = context.wait_for_signal("item", "end"), event.get("items", [])
        if signal.name == "end":
            return items
        return context.continue_as_new({"items": [*items, signal.data], "round": len(items) + 1})

    return {"customer": 42, "event": "evt_1"}


def test_the_name_search_fields_signals_ids_and_idempotency_key_follow(engine, counter, send):
    first = Run.start("counter", counter, name="sub")
    send(first, "item", 1, id="one", settle=False)
    send(first, "item", 2, settle=False)
    clock.advance(600)
    engine.settle()
    third = latest(first)

    assert (first.status, first.row.chain_id, third.row.chain_position) == ("SUCCEEDED", first.id, 3)
    assert (third.row.name, first.row.name[:6]) == ("sub", "sub-1-")
    assert (third.row.deadline - first.row.deadline).total_seconds() >= 600
    assert set(third.row.search_fields.values_list("field", "value")) == {("customer", "42"), ("round", "2")}
    assert Run.start("counter", counter).id == third.id
    assert send(first, "item", 1, id="one").repeated
    signals.send_to_function(ADMIN, "counter", "item", "3", where="customer=42")
    engine.settle()
    signals.send_to_function(ADMIN, "counter", "end", name="sub")
    engine.settle()
    assert latest(first).result == [1, 2, 3]
    with pytest.raises(Conflict, match="continued"):
        engine.retry(first, from_operation=first.operations[0].id)


def test_the_first_start_can_be_repeated_by_name(engine):
    engine.function(lambda n, context: context.continue_as_new(1) if n == 0 else context.wait(9), name="twice")
    first = engine.start("twice", 0, name="once")

    assert Run.start("twice", 0, name="once").id == first.row.continued_as
    with pytest.raises(NameTaken):
        Run.start("twice", 2, name="once")


def test_a_caller_gets_the_result_of_the_last_execution(engine, counter, send):
    engine.function(lambda event, context: context.invoke("counter", counter), name="caller")
    caller = engine.start("caller")
    (child,) = caller.children
    outcomes = []
    waiter = threading.Thread(target=lambda: (outcomes.append(waiting.until_outcome(child.id, 20)), connection.close()))
    waiter.start()
    for name, data in (("item", 1), ("item", 2), ("end", None)):
        assert caller.status == "RUNNING"
        send(child, name, data)
    waiter.join()

    assert (caller.result, len(caller.children)) == ([1, 2], 3)
    assert outcomes[0].id == latest(child).id


def test_the_successor_keeps_the_slot(engine, send):
    @engine.function(concurrency_key="tenant", max_per_key=1)
    def one_at_a_time(event, context):
        if context.wait_for_signal("again", "end").name == "again":
            context.continue_as_new(event)

    first, second = (engine.start("one_at_a_time", {"tenant": 1}) for _ in range(2))
    send(first, "again")
    assert (latest(first).row.waiting_for, second.row.waiting_for) == ("signal", "slot")
    send(first, "end")
    assert second.row.waiting_for == "signal"


def test_if_the_successor_cannot_be_written_the_predecessor_does_not_end(engine, counter, send, monkeypatch):
    run = engine.start("counter", counter, name="sub")
    monkeypatch.setattr(continuation.start, "start", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        send(run, "item", 1)

    assert (run.status, run.row.name, Execution.objects.count()) == ("RUNNING", "sub", 1)


@pytest.mark.parametrize(("action", "status"), [("pause", "PAUSED"), ("stop", "STOPPED"), ("cancel", "STOPPED")])
def test_a_pause_stop_or_cancel_that_the_handler_has_not_heard_of_holds(engine, action, status):
    @engine.function
    def hasty(event, context):
        if run.row.invocations == 1:
            getattr(actions, action)(ADMIN, run.id)
            context.continue_as_new()

    run = Run.start("hasty")
    engine.settle()

    assert (run.status, Execution.objects.count()) == (status, 1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda context: context.step(lambda: context.continue_as_new()), "only the handler itself"),
        (lambda context: context.run_in_child_context(lambda child: child.continue_as_new()), "only the handler"),
        (lambda context: context.run_in_child_context(lambda child: context.continue_as_new()), "only the handler"),
        (lambda context: context.continue_as_new(object()), "cannot be written as JSON"),
        (lambda context: context.continue_as_new({"price": Decimal("19.90")}), "Decimal"),
    ],
)
def test_a_misuse_fails_the_execution(engine, body, cause):
    engine.function(lambda event, context: body(context), name="wrong")
    run = engine.start("wrong")

    assert (run.status, cause in run.error["ErrorMessage"], Execution.objects.count()) == ("FAILED", True, 1)


def test_replay_notices_code_that_now_continues_too_early(engine, replay):
    def before(event, context):
        context.step(lambda: 1, name="charge")
        context.continue_as_new(1) if event == 0 else context.wait(9)

    handlers = engine.function(before), engine.function(lambda event, context: context.continue_as_new(1), name="new")
    run = engine.start("before", 0)

    same, early = (replay(handler, run) for handler in handlers)

    assert (same.status, early.is_mismatch) == ("SUCCEEDED", True)


@pytest.mark.parametrize("removal", ["purge", "erase"])
def test_removing_a_chain_takes_at_most_one_more_query_for_each_execution(engine, removal):
    @engine.function(search=["customer"], retention_days=1)
    def countdown(event, context):
        if event["left"]:
            context.continue_as_new({"left": event["left"] - 1})

    def queries(length):
        engine.start("countdown", {"customer": length, "left": length})
        clock.advance(2 * 86400 * (removal == "purge"))
        with CaptureQueriesContext(connection) as captured:
            purge.work() if removal == "purge" else retention.erase(ADMIN, f"customer={length}", dry_run=False)
        assert not Execution.objects.exists()
        return len(captured)

    assert queries(30) <= queries(3) + 27


def test_a_successor_that_is_cancelled_before_it_begins_gives_back_what_it_was_passed(engine, send):
    released = []

    @engine.function(cancel_on="cancelled")
    def seated(event, context):
        seat = context.step(lambda: event.get("seat", "A1"), name="seat", undo=released.append)
        context.continue_as_new({"seat": seat})

    first = Run.start("seated")
    engine.invoke(engine.claim())
    send(first, "cancelled")

    assert (latest(first).status, released) == ("STOPPED", ["A1"])
