import sys
from dataclasses import dataclass

import pytest

from executions.database import clock
from executions.engine import due
from executions.engine.checkpoints import invocation
from executions.engine.ending import Outcome
from executions.errors import CANCELLED, MISMATCH, CallbackClosed, Conflict
from executions.services import actions
from tests.faults import histories
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN, Run, this_execution


@dataclass
class Month:
    seat: str = ""


def test_cancel_undoes_newest_first_and_then_ends(engine, shop, trip):
    run = engine.start(trip)
    (callback,) = run.callbacks

    assert actions.cancel(ADMIN, run.id, "Changed plans").status == "RUNNING"
    with pytest.raises(CallbackClosed, match="being cancelled"):
        actions.succeed_callback(ADMIN, callback)
    actions.cancel(ADMIN, run.id, "A second click")
    engine.settle()

    assert shop.effects == ["seat", "room", "charge", "release room", "release seat"]
    assert (run.status, run.row.error_type, run.row.failed_undos) == ("STOPPED", CANCELLED, 0)
    assert run.error == {"ErrorType": CANCELLED, "ErrorMessage": "Changed plans"}
    assert not any(operation.abandoned for operation in run.operations)
    assert histories.problems_of(run) == []
    with pytest.raises(Conflict, match="has ended"):
        actions.cancel(ADMIN, run.id)


def test_a_failure_is_undone_and_keeps_its_cause(engine, shop, trip):
    shop.broken = {"charge"}
    run = engine.start(trip)

    assert shop.released == ["room", "seat"]
    assert (run.status, run.row.current_name, run.row.error_type) == ("FAILED", "charge", "ConnectionError")
    assert run.error["ErrorMessage"] == "charge is down"


def test_a_step_that_failed_is_not_undone(engine, shop, trip):
    shop.broken = {"room"}
    assert engine.start(trip).status == "FAILED"
    assert shop.effects == ["seat", "release seat"]


@pytest.mark.parametrize("paused", [False, True])
def test_a_timeout_is_undone(engine, shop, trip, paused):
    run = engine.start(trip)
    if paused:
        actions.pause(ADMIN, run.id)
    engine.advance(3601)

    assert (run.status, shop.released) == ("TIMED_OUT", ["room", "seat"])
    assert histories.problems_of(run) == []


def test_cancel_overrides_a_pause(engine, shop, trip):
    run = engine.start(trip)
    actions.pause(ADMIN, run.id, pause_deadline=True)
    shop.cancel(run)
    assert (run.status, shop.released) == ("STOPPED", ["room", "seat"])


def test_success_and_stop_undo_nothing(engine, shop, trip):
    done, stopped = engine.start(trip), engine.start(trip)
    engine.answer(done)
    actions.stop(ADMIN, stopped.id)
    engine.advance(7200)
    assert (done.status, stopped.status, shop.released) == ("SUCCEEDED", "STOPPED", [])


def test_a_mismatch_undoes_nothing(engine, shop):
    names = ["before"]

    @engine.function
    def changing(event, context):
        shop.hold(context, "seat")
        context.wait(10, name=names[0])

    run = engine.start("changing")
    names[0] = "after"
    engine.advance(11)
    assert (run.status, run.row.error_type, shop.released) == ("FAILED", MISMATCH, [])


def test_with_nothing_to_undo_it_ends_without_an_invocation(engine):
    engine.function(lambda event, context: context.wait(60), name="idle")
    run = engine.start("idle")

    assert actions.cancel(ADMIN, run.id).status == "STOPPED"
    assert (run.row.invocations, run.history[-2:]) == (1, ["InvocationCompleted", "ExecutionStopped"])


@pytest.mark.parametrize("how", ["cancel", "timeout"])
def test_a_running_step_reports_and_is_undone_and_nothing_new_starts(engine, shop, how):
    def interrupt(execution_id):
        if how == "cancel":
            actions.cancel(ADMIN, execution_id)
        else:
            clock.advance(3)
            due.run_due()
        return shop.do("seat")

    @engine.function(execution_timeout=2)
    def slow(event, context):
        context.step(lambda: interrupt(this_execution(context)), undo=lambda seat: shop.do(f"release {seat}"))
        shop.step(context, "charge")

    run = engine.start("slow")
    assert shop.effects == ["seat", "release seat"]
    assert run.status == {"cancel": "STOPPED", "timeout": "TIMED_OUT"}[how]
    assert histories.problems_of(run) == []


def test_an_undo_is_retried_before_older_ones_run_even_past_a_short_timeout(engine, shop):
    @engine.function(execution_timeout=2)
    def brief(event, context):
        shop.hold(context, "seat")
        shop.hold(context, "room", undo_config=None)
        context.wait(60)

    shop.broken = {"release room"}
    run = engine.start("brief")
    engine.advance(5)
    assert (run.status, run.row.waiting_for, run.row.current_name) == ("RUNNING", "retry", "undo room")
    assert shop.released == []

    shop.broken = set()
    engine.run(run.id)
    assert (run.status, shop.released) == ("TIMED_OUT", ["room", "seat"])


def test_a_failed_undo_does_not_stop_the_others(engine, shop, trip):
    shop.broken = {"release room"}
    shop.cancel(run := engine.start(trip))

    row = run.row
    assert shop.released == ["seat"]
    assert (row.status, row.error_type, row.failed_undos, row.current_name) == ("STOPPED", CANCELLED, 1, "undo room")
    assert (row.error_message, row.announced) == ("ConnectionError: release room is down", False)


def test_an_undo_that_keeps_crashing_does_not_stop_the_others(engine, shop):
    @engine.function
    def fragile(event, context):
        shop.hold(context, "seat")
        context.step(lambda: 1, name="bomb", undo=lambda: sys.exit(1))
        raise ValueError("No.")

    run = engine.complete("fragile")
    assert (run.status, run.row.failed_undos, shop.released) == ("FAILED", 1, ["seat"])
    assert "no progress" in run.operation("undo bomb").error["ErrorMessage"]
    assert histories.problems_of(run) == []


def test_a_handler_that_keeps_crashing_after_its_step_is_undone(engine, shop):
    @engine.function
    def fragile(event, context):
        shop.hold(context, "seat")
        shop.effects.append("crash")
        sys.exit(1)

    assert engine.complete("fragile").status == "FAILED"
    assert shop.effects == ["seat", *["crash"] * 6, "release seat"]  # the sixth is the replay that finds the undo


def test_undos_that_no_worker_can_run_fail_at_their_deadline(engine, shop, trip):
    run = engine.start(trip)
    actions.cancel(ADMIN, run.id)
    invocation.close(engine.claim(), Outcome("INTERRUPTED"))
    clock.advance(86401)
    due.run_due()

    assert (run.status, run.row.failed_undos, shop.released) == ("STOPPED", 2, [])
    engine.retry(run, only_undos=True)
    assert (run.status, run.row.failed_undos, shop.released) == ("STOPPED", 0, ["room", "seat"])
    assert histories.problems_of(run) == []


def test_stop_ends_the_undoing_and_leaves_the_rest_for_a_retry(engine, shop):
    @engine.function
    def halted(event, context):
        shop.hold(context, "seat")
        context.step(lambda: 1, name="room", undo=lambda: actions.stop(ADMIN, this_execution(context)))
        raise ValueError("No.")

    run = engine.start("halted")
    assert (run.status, run.row.failed_undos, shop.released) == ("STOPPED", 1, [])
    engine.retry(run, only_undos=True)
    assert (run.status, run.row.failed_undos, shop.released) == ("STOPPED", 0, ["seat"])


def test_undos_run_past_the_limit_on_operations(engine, shop, monkeypatch):
    monkeypatch.setattr("executions.limits.OPERATIONS", 2)
    engine.function(lambda event, context: [shop.hold(context, thing) for thing in "abc"], name="greedy")
    assert engine.start("greedy").status == "FAILED"
    assert shop.released == ["b", "a"]


def test_a_successor_that_is_cancelled_before_it_runs_still_gives_back_what_it_holds(engine, shop):
    @engine.function
    def monthly(event: Month, context):
        seat = context.step(lambda: event.seat or shop.do("seat"), undo=lambda seat: shop.do(f"release {seat}"))
        shop.hold(context, "charge")
        context.continue_as_new({"seat": seat})

    first = Run.start("monthly", {})
    engine.invoke(engine.claim())
    shop.cancel(second := Run(first.row.continued_as))

    assert (second.status, shop.effects) == ("STOPPED", ["seat", "charge", "release seat"])


def test_an_undo_that_cannot_be_called_is_refused_before_its_step_runs(engine, shop):
    @engine.function
    def careless(event, context):
        context.step(lambda: shop.do("seat"), config=NO_RETRY, undo=lambda seat, room: None)

    assert "needs seat, room" in engine.start("careless").error["ErrorMessage"]
    assert shop.effects == []


def test_a_killed_step_that_still_reports_after_a_retry_keeps_its_undo(engine, shop):
    @engine.function
    def overtaken(event, context):
        def reserve():
            actions.stop(ADMIN, run.id, kill=True)
            actions.retry(ADMIN, run.id)  # forgets the step's start
            return shop.do("seat")

        context.step(reserve, undo=lambda seat: shop.do(f"release {seat}"))
        context.wait(3600)

    run = Run.start("overtaken")
    engine.settle()
    shop.cancel(run)
    assert shop.effects == ["seat", "release seat"]


def test_a_step_that_gains_an_undo_after_it_was_interrupted_is_undone(engine, shop):
    undo = []

    @engine.function
    def mended(event, context):
        def reserve():
            if not undo:
                undo.append(lambda seat: shop.do(f"release {seat}"))
                sys.exit(1)
            return shop.do("seat")

        shop.hold(context, "room")
        context.step(reserve, undo=next(iter(undo), None))
        context.wait(3600)

    shop.cancel(engine.start("mended"))
    assert shop.released == ["seat", "room"]
