"""A loop of waits takes a few invocations however long it is, and waiting in place gets in nobody's way."""

import threading
from datetime import timedelta

import pytest
from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import CompletionConfig, MapConfig, ParallelConfig
from aws_durable_execution_sdk_python.config import Duration as Delay
from aws_durable_execution_sdk_python.waits import WaitForConditionConfig
from aws_durable_execution_sdk_python.waits import WaitForConditionDecision as Decision
from django.db import transaction

from executions.database import clock
from executions.engine import control, due, hints, nudges
from executions.engine.undoing import cancelling
from executions.handlers.sdk import in_place
from executions.models import Execution
from executions.presenters.explain import explain
from executions.queries import search
from executions.services import actions, signals
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually
from tests.worker.waiting_in_place.conftest import suspended, waiting_in_place

LENGTH = 24
# One for each wait until there are enough operations, and one to finish.
MOST_INVOCATIONS = in_place.OPERATIONS + 1


@pytest.fixture(autouse=True)
def echo(engine):
    engine.function(lambda event, context: event, name="echo")


def invokes(context, passes=None):
    total = 0
    for number in range(LENGTH):
        total += context.invoke("echo", number)
        if passes is not None:
            passes.append(number)
    return total


def one_signal(event, context):
    return context.wait_for_signal("go").data


PLACES = {
    "handler": invokes,
    "child context": lambda context, passes: context.run_in_child_context(lambda child: invokes(child, passes)),
    "branch": lambda context, passes: context.parallel([lambda branch: invokes(branch, passes)]).get_results()[0],
}


@pytest.mark.parametrize("place", PLACES)
def test_a_loop_of_invokes_is_replayed_only_while_it_is_short(engine, worker, no_polling, place):
    passes = []
    engine.function(lambda event, context: PLACES[place](context, passes), name="flow")
    worker()
    run = Run.start("flow").ended()
    assert run.result == sum(range(LENGTH))
    assert run.row.invocations <= MOST_INVOCATIONS
    assert all(passes.count(number) == 1 for number in range(in_place.OPERATIONS, LENGTH))
    assert len(run.children) == LENGTH


def test_a_branch_is_not_replayed_beside_a_long_step_either(engine, worker, no_polling):
    passes, done = [], threading.Event()
    branches = [
        lambda branch: (invokes(branch, passes), done.set())[0],
        lambda branch: branch.step(lambda: done.wait(60)),
    ]
    engine.function(lambda event, context: context.parallel(branches).get_results(), name="flow")
    worker()
    assert Run.start("flow").ended().result == [sum(range(LENGTH)), True]
    assert all(passes.count(number) == 1 for number in range(in_place.OPERATIONS, LENGTH))


@pytest.mark.parametrize("threads", [100, 2])
def test_a_map_of_invokes_takes_one_invocation(engine, worker, no_polling, costly, monkeypatch, threads):
    monkeypatch.setattr(in_place, "_MOST_THREADS", threads)
    monkeypatch.setattr(in_place, "OPERATIONS", 1)

    @engine.function
    def flow(event, context):
        items = context.map(
            range(LENGTH), lambda item, n, *_: item.invoke("echo", n), config=MapConfig(max_concurrency=6)
        )
        return items.get_results()

    worker()
    run = Run.start("flow").ended()
    assert (run.result, run.row.invocations) == (list(range(LENGTH)), 1)


def test_signals_callbacks_and_short_waits_take_one_invocation(engine, worker, no_polling, costly):
    asked = []

    @engine.function
    def flow(event, context):
        context.wait_until(context.now() + timedelta(milliseconds=30))
        return [context.wait_for_signal("go").data, context.wait_for_callback(asked.append)]

    worker()
    run = Run.start("flow")
    eventually(lambda: run.row.waiting_for == "signal")
    signals.send(ADMIN, run.id, "go", "1")
    eventually(lambda: run.row.waiting_for == "callback")
    actions.succeed_callback(ADMIN, asked[0], "yes")
    assert (run.ended().result, run.row.invocations) == ([1, "yes"], 1)


def test_wake_ends_a_wait_and_the_pause_between_checks(engine, worker, no_polling, costly):
    def until_two(checks, attempt):
        return Decision.stop_polling() if checks == 2 else Decision.continue_waiting(Delay(200))

    @engine.function
    def flow(event, context):
        context.wait(200)
        return context.wait_for_condition(lambda checks: checks + 1, WaitForConditionConfig(until_two, 0))

    worker()
    run = Run.start("flow")
    for count in (1, 2):
        eventually(lambda count=count: waiting_in_place(run).operation_count == count)
        control.wake(run.id)
    assert (run.ended().result, run.row.invocations) == (2, 1)


def test_it_suspends_at_once_for_a_long_wait(engine, worker, costly):
    engine.function(lambda event, context: context.wait(3600), name="flow")
    worker()
    assert suspended(Run.start("flow")).waiting_for == "timer"


@pytest.mark.parametrize("bound", ["patience", "timeout"])
def test_it_suspends_when_nothing_comes_and_loses_no_wake_up(engine, worker, costly, monkeypatch, bound):
    if bound == "patience":
        monkeypatch.setattr(in_place, "LONGEST_SECONDS", 0.05)
    engine.function(one_signal, timeout=1 if bound == "timeout" else 900)
    running = worker()
    run = Run.start("one_signal")
    assert (suspended(run).waiting_for, run.row.crashes) == ("signal", 0)
    eventually(lambda: not len(running.waiters))
    signals.send(ADMIN, run.id, "go", "1")
    assert run.ended().result == 1


def test_the_pages_say_what_it_waits_for(engine, worker, no_polling, costly):
    began, go_on = threading.Event(), threading.Event()

    @engine.function
    def flow(event, context):
        context.wait_for_signal("go")
        context.step(lambda: began.set() or go_on.wait(60))

    def listed_as():
        return [kind for kind in ("signal", "nothing") if Execution.objects.filter(search.waiting(kind)).exists()]

    worker()
    run = Run.start("flow")
    assert (explain(waiting_in_place(run), ADMIN).state, listed_as()) == ("waiting_for_signal", ["signal"])
    signals.send(ADMIN, run.id, "go", "1")
    assert (began.wait(60), listed_as()) == (True, ["nothing"])
    go_on.set()


def test_its_page_names_the_child_before_its_row_says_that_it_waits(engine, worker, costly, monkeypatch):
    monkeypatch.setattr(in_place, "SHOWN_AFTER_SECONDS", 400)
    began, go_on = threading.Event(), threading.Event()
    engine.function(lambda event, context: context.step(lambda: began.set() or go_on.wait(60)), name="slow")
    engine.function(lambda event, context: context.invoke("slow", {}), name="flow")
    worker()
    run = Run.start("flow")
    assert began.wait(60)
    assert (explain(row := run.row, ADMIN).state, row.waiting_for) == ("waiting_for_invoke", "")
    go_on.set()


def pass_deadline(execution_id):
    Execution.objects.filter(id=execution_id).update(deadline=clock.now(), due_at=clock.now())
    eventually(lambda: due.run_due() or Run(execution_id).row.ended)


ENDINGS = {"STOPPED": control.stop, "PAUSED": control.pause, "cancel": cancelling.cancel, "TIMED_OUT": pass_deadline}


@pytest.mark.parametrize("status", ENDINGS)
def test_an_operator_or_the_deadline_ends_the_wait(engine, worker, no_polling, costly, status):
    engine.function(one_signal)
    worker()
    run = Run.start("one_signal")
    waiting_in_place(run)
    ENDINGS[status](run.id)
    eventually(lambda: not run.row.token)
    assert run.status == status.replace("cancel", "STOPPED")
    if status == "PAUSED":
        signals.send(ADMIN, run.id, "go", "1")
        control.resume(run.id)
        assert run.ended().result == 1


@pytest.mark.parametrize("cause", ["drain", "memory"])
def test_it_leaves_when_its_worker_drains_or_runs_short(engine, worker, costly, cause):
    room = [100]
    engine.function(one_signal)
    running = worker(sandboxes=lambda: room[0])
    run = Run.start("one_signal")
    waiting_in_place(run)
    running.draining.set() if cause == "drain" else room.insert(0, 1)
    assert suspended(run).ready_at is None


@pytest.mark.parametrize("room", [{"concurrency": 1}, {"sandboxes": lambda: 1}])
def test_a_worker_with_no_room_for_the_child_has_no_waiters(engine, worker, no_polling, costly, room):
    engine.function(lambda event, context: [context.invoke("echo", n) for n in range(3)], name="flow")
    worker(**room)
    assert Run.start("flow").ended().result == [0, 1, 2]


def test_it_gives_way_to_a_child_that_its_own_max_concurrency_holds_up(engine, worker, costly):
    engine.function(lambda n, context: n and n + context.invoke("flow", n - 1), name="flow", max_concurrency=1)
    worker(concurrency=4)
    assert Run.start("flow", 2).ended().result == 3


def test_a_branch_that_lost_a_race_does_not_hold_up_the_end(engine, worker, no_polling, costly):
    config = ParallelConfig(completion_config=CompletionConfig.first_successful())
    branches = [lambda branch: branch.wait_for_signal("never"), lambda branch: branch.wait_for_signal("go").data]
    engine.function(lambda event, context: context.parallel(branches, config=config).get_results(), name="flow")
    worker()
    run = Run.start("flow")
    waiting_in_place(run)
    signals.send(ADMIN, run.id, "go", "1")
    assert run.ended().result == [1]


@pytest.mark.parametrize("heard_by", ["hint", "poll"])
def test_it_hears_of_a_write_on_another_machine(engine, worker, costly, monkeypatch, request, heard_by):
    if heard_by == "hint":
        request.getfixturevalue("no_polling")
    engine.function(one_signal)
    running = worker()
    run = Run.start("one_signal")
    waiting_in_place(run)
    monkeypatch.setattr(nudges, "address", lambda owner, real=nudges.address: real(f"elsewhere {owner}"))
    own_queue = ("worker", running.id.rpartition(":")[2])
    hints.route_to(lambda *queue: heard_by == "hint" and queue == own_queue and running.waiters.look())
    signals.send(ADMIN, run.id, "go", "1")
    assert (run.ended().result, run.row.invocations) == (1, 1)


def test_it_does_not_wait_inside_the_handlers_transaction(engine, worker, costly):
    @engine.function
    def flow(event, context):
        callback = context.create_callback()
        with transaction.atomic():
            return callback.result()

    worker()
    assert suspended(Run.start("flow")).waiting_for == "callback"


def test_a_handler_written_for_lambda_suspends_at_every_invoke(engine, worker, costly):
    engine.register(
        durable_execution(lambda event, context: [context.invoke("echo", n) for n in range(3)]), name="flow"
    )
    worker()
    run = Run.start("flow").ended()
    assert (run.result, run.history.count("InvocationCompleted")) == ([0, 1, 2], 4)


def test_the_test_fixture_still_skips_through_waits(engine, costly):
    engine.function(lambda event, context: [context.wait(1) for _ in range(3)], name="flow")
    assert engine.complete("flow").row.invocations == 4
