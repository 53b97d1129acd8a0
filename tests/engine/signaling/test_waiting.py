"""A signal is kept, taken once and taken in order."""

import threading

import pytest
from aws_durable_execution_sdk_python.config import CompletionConfig, ParallelConfig
from django.db import connection

from executions import limits
from executions.database import clock
from executions.engine.checkpoints.invocation import Invocation, Report
from executions.engine.checkpoints.updates import Update
from executions.errors import Conflict, Invalid, NotFound, TooLarge
from executions.models import Callback, FunctionVersion
from executions.models.signal import Signal
from executions.services import actions, signals
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN, Run


def untaken(run):
    rows = Signal.objects.filter(execution_id=run.id, taken_at=None)
    return list(rows.order_by("number").values_list("name", flat=True))


def test_signals_sent_before_during_and_while_paused_arrive_once_in_order(engine, collector, send):
    run = Run.start(collector)
    send(run, "item", 1, settle=False)
    send(run, "other", settle=False)
    send(run, " item ", {"a": [2.5]})
    assert (run.row.waiting_for, run.row.current_name) == ("signal", "end or item")
    send(run, "item", 3)
    actions.pause(ADMIN, run.id)
    send(run, "item")
    send(run, "item", "é\x00")
    send(run, "end")
    assert run.status == "PAUSED"
    actions.resume(ADMIN, run.id)
    engine.settle()

    assert run.result == [1, {"a": [2.5]}, 3, None, "é\x00"]
    assert untaken(run) == ["other"]


def test_a_timeout_gives_none_and_zero_only_looks(engine, send):
    @engine.function
    def patient(event, context):
        found = [context.wait_for_signal("a", timeout=timeout) for timeout in (0, 0, -5, 60, 0)]
        return [signal and [signal.name, signal.id] for signal in found]

    run = Run.start("patient")
    send(run, "a", id=7)
    assert run.row.invocations == 1
    clock.advance(61)  # the scheduler has not come round, but the wait is overdue and must not take this one
    send(run, "a")

    assert run.result == [["a", "7"], None, None, None, ["a", None]]


def test_a_signal_that_comes_after_the_claim_is_not_missed(engine, collector, send):
    run = Run.start(collector)
    invocation = Invocation(engine.claim())
    start = Update("w", "CALLBACK", "START", path="/1", options={"signals": ["item"]})
    send(run, "item", 1, settle=False)

    (wait,) = invocation.checkpoint(Report([start]))

    assert (wait.status, wait.result_value["data"], untaken(run)) == ("SUCCEEDED", 1, [])


def test_two_waits_in_one_checkpoint_take_two_signals(engine, collector, send):
    run = Run.start(collector)
    send(run, "item", 1, settle=False)
    send(run, "item", 2, settle=False)
    starts = [Update(id, "CALLBACK", "START", path=f"/{id}", options={"signals": ["item"]}) for id in "123"]

    waits = Invocation(engine.claim()).checkpoint(Report(starts))

    assert [wait.result_value and wait.result_value["data"] for wait in waits] == [1, 2, None]


def test_senders_side_by_side_lose_and_double_nothing(engine, collector, send):
    run = engine.start(collector)

    def sender():
        for number in range(10):
            send(run, "item", number, id=number, settle=False)
        connection.close()

    senders = [threading.Thread(target=sender) for _ in range(3)]
    for thread in senders:
        thread.start()
    for thread in senders:
        while thread.is_alive():
            engine.settle()
            thread.join(0.01)
    send(run, "end")

    assert run.result == list(range(10))


def test_a_repeated_id_is_absorbed_even_after_the_end(engine, collector, send):
    run = engine.start(collector)
    assert [send(run, "item", 1, id=id).repeated for id in (42, "42", " 42\r\n")] == [False, True, True]
    send(run, "end")

    assert run.result == [1]
    assert send(run, "item", 1, id="42").repeated
    with pytest.raises(Conflict, match=r"was not delivered.*has ended as SUCCEEDED"):
        send(run, "item", 2, id="43")


def test_a_signal_wait_is_no_callback(engine, collector):
    run = engine.start(collector)
    (started,) = [event for event in run.events if event.type == "CallbackStarted"]

    assert not Callback.objects.exists()
    with pytest.raises(NotFound):
        actions.succeed_callback(ADMIN, started.details["CallbackId"], "1")


def test_a_function_that_cannot_wait_for_signals_refuses_them(engine, collector, send):
    run = engine.start(collector)
    FunctionVersion.objects.update(takes_signals=False)
    with pytest.raises(Invalid, match="only a @durable_function"):
        send(run, "item")


def test_a_full_mailbox_refuses_all_but_what_is_taken_at_once(engine, collector, send, monkeypatch):
    monkeypatch.setattr(limits, "MAILBOX_SIGNALS", 2)
    monkeypatch.setattr(limits, "MAILBOX_BYTES", 10)
    run = engine.start(collector)
    send(run, "other", "12345")
    with pytest.raises(Conflict, match="is full"):
        send(run, "other", "12345")
    send(run, "other")
    with pytest.raises(Conflict, match="is full"):
        send(run, "other")
    send(run, "item", 1)
    send(run, "end")

    assert run.result == [1]


def test_a_signal_may_be_six_megabytes(engine, send):
    engine.function(lambda event, context: len(context.wait_for_signal("big").data), name="sized")
    run = Run.start("sized")
    with pytest.raises(TooLarge):
        send(run, "big", "x" * (limits.SIGNAL_BYTES - 1))
    send(run, "big", "x" * (limits.SIGNAL_BYTES - 2))

    assert run.result == limits.SIGNAL_BYTES - 2


@pytest.mark.parametrize(
    ("name", "data", "id", "cause"),
    [
        ("", None, None, "1 to 128"),
        ("a\nb", None, None, "line break"),
        (5, None, None, "must be text"),
        ("a", "{oops", None, "not valid JSON"),
        ("a", None, "", "id must have"),
    ],
)
def test_a_bad_signal_is_refused_with_its_cause(engine, collector, name, data, id, cause):
    with pytest.raises(Invalid, match=cause):
        signals.send(ADMIN, Run.start(collector).id, name, data, id=id)


def test_a_retry_keeps_what_was_taken_and_a_rerun_puts_it_back(engine, send):
    broken = True

    @engine.function
    def picky(event, context):
        first = context.wait_for_signal("item", name="first")
        second = context.wait_for_signal("item", name="second")
        context.step(lambda: 1 / (not broken), name="use", config=NO_RETRY)
        return [first.data, second.data, context.wait_for_signal("item").data]

    run = Run.start("picky")
    for number in (1, 2, 3):
        send(run, "item", number, settle=False)
    engine.settle()
    engine.retry(run)
    assert (run.status, untaken(run)) == ("FAILED", ["item"])
    broken = False
    engine.retry(run, from_operation=run.operation("second").id)

    assert (run.result, untaken(run)) == ([1, 2, 3], [])


def test_cancel_on_undoes_and_its_signal_never_returns(engine, send):
    undone = []

    @engine.function(cancel_on=["cancelled"])
    def seated(event, context):
        context.step(lambda: "seat", name="reserve", undo=undone.append)
        return context.wait_for_signal("cancelled", "go").name

    run = engine.start("seated")
    send(run, "cancelled", id="evt", settle=False)
    with pytest.raises(Conflict, match="being undone"):
        send(run, "go")
    assert send(run, "cancelled", id="evt").repeated
    assert (run.status, run.error["ErrorType"], undone) == ("STOPPED", "Execution.Cancelled", ["seat"])
    engine.retry(run)
    send(run, "go")

    assert run.result == "go"


def test_an_abandoned_wait_takes_nothing(engine, send):
    @engine.function
    def race(event, context):
        first = ParallelConfig(completion_config=CompletionConfig(min_successful=1))
        context.parallel([lambda ctx: ctx.wait_for_signal("a").name, lambda ctx: ctx.wait(500)], config=first)
        context.wait(100)
        return context.wait_for_signal("a", timeout=0).data

    run = engine.start("race")
    engine.advance(501)
    send(run, "a", 1)
    engine.advance(100)

    assert run.result == 1


def test_a_branch_that_loses_a_race_gives_back_the_signal_that_it_never_used(engine, collector, send):
    run = Run.start(collector)
    invocation = Invocation(engine.claim())
    starts = [
        Update("race", "CONTEXT", "START", sub_type="Parallel", path="/1"),
        Update("loser", "CONTEXT", "START", parent_id="race", path="/1/~a"),
        Update("wait", "CALLBACK", "START", parent_id="loser", path="/1/~a/1", options={"signals": ["item"]}),
    ]
    invocation.checkpoint(Report(starts))
    send(run, "item", 1, settle=False)
    send(run, "item", 2, settle=False)

    after = Update("after", "CALLBACK", "START", path="/2", options={"signals": ["item"]})
    invocation.checkpoint(Report([Update("race", "CONTEXT", "SUCCEED"), after]))

    assert [wait.result_value and wait.result_value["data"] for wait in run.operations[2:]] == [None, 1]
    assert untaken(run) == ["item"]


def test_replay_notices_unnamed_waits_that_have_changed_places(engine, send, replay):
    def before(event, context):
        return context.wait_for_signal("a").data, context.wait_for_signal("b").data

    def after(event, context):
        return context.wait_for_signal("b").data, context.wait_for_signal("a").data

    handlers = [engine.function(handler) for handler in (before, after)]
    run = engine.start("before")
    send(run, "a", 1)

    assert [replay(handler, run).is_mismatch for handler in handlers] == [False, True]
