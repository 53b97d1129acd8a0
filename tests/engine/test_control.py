import sys

import pytest

from executions.errors import CallbackClosed, Conflict
from executions.services import actions
from tests.support.engine import AT_MOST_ONCE
from tests.support.runs import ADMIN, Run, this_execution


@pytest.fixture
def calls():
    return []


@pytest.fixture(params=[None, AT_MOST_ONCE], ids=["at least once", "at most once"])
def act_in_a_step(request, engine, calls):
    """Starts an execution whose first step, while it runs, does something to that execution."""

    def start(action):
        @engine.function
        def two_steps(event, context):
            def first():
                calls.append("first")
                action(this_execution(context))
                return "paid"

            paid = context.run_in_child_context(lambda child: child.step(first, name="first", config=request.param))
            context.step(lambda: calls.append("second"), name="second", config=request.param)
            return paid

        return engine.start("two_steps")

    return start


def test_a_stop_lets_the_running_step_finish_and_starts_no_other(engine, act_in_a_step, calls):
    run = act_in_a_step(lambda execution: actions.stop(ADMIN, execution, "wrong order"))
    assert (run.status, run.error["ErrorMessage"], calls) == ("STOPPED", "wrong order", ["first"])
    assert (run.history[-1], run.result_of("first"), run.row.token) == ("ExecutionStopped", "paid", None)
    assert "StepSucceeded" not in run.history

    engine.retry(run)
    assert (run.result, calls) == ("paid", ["first", "second"])
    assert [run.history.count(kind) for kind in ("StepStarted", "StepSucceeded", "ContextStarted")] == [2, 2, 1]


def test_a_retry_under_a_running_step_waits_for_it(act_in_a_step, engine, calls):
    def stop_and_retry(execution):
        actions.stop(ADMIN, execution)
        actions.retry(ADMIN, execution)
        calls.append(engine.claim())

    run = act_in_a_step(stop_and_retry)
    assert (run.result, calls) == ("paid", ["first", None, "second"])


def test_a_pause_loses_no_result(engine, act_in_a_step, calls):
    run = act_in_a_step(lambda execution: calls.append(actions.pause(ADMIN, execution).status))
    assert (run.status, calls, run.operation("second")) == ("PAUSED", ["first", "PAUSING"], None)
    assert run.history[-2:] == ["InvocationCompleted", "ExecutionPaused"]
    actions.resume(ADMIN, run.id)
    engine.settle()
    assert (run.result, calls[2:]) == ("paid", ["second"])


def test_a_resume_while_pausing_lets_the_invocation_go_on(act_in_a_step):
    run = act_in_a_step(lambda execution: actions.pause(ADMIN, execution) and actions.resume(ADMIN, execution))
    assert (run.result, run.row.invocations) == ("paid", 1)


@pytest.mark.parametrize(("action", "status"), [(actions.stop, "STOPPED"), (actions.pause, "PAUSED")])
def test_no_step_begins_once_a_stop_or_pause_has_answered(engine, calls, action, status):
    @engine.function
    def halted_between_steps(event, context):
        context.step(lambda: None, name="first")
        action(ADMIN, this_execution(context))
        context.step(lambda: calls.append("ran"), name="second")

    run = engine.start("halted_between_steps")
    assert (run.status, calls, run.operation("second")) == (status, [], None)


def test_nor_does_a_step_that_a_crash_had_interrupted(engine, calls):
    @engine.function
    def crashes_once(event, context):
        if calls:
            actions.stop(ADMIN, this_execution(context))
        context.step(lambda: calls.append("ran") or sys.exit(1), name="work")

    run = engine.start("crashes_once")
    assert (run.status, calls, run.operation("work").status) == ("STOPPED", ["ran"], "STARTED")


@pytest.fixture
def sleeping(engine):
    engine.function(lambda event, context: context.wait(100), name="sleeper", execution_timeout=1000)
    return engine.start("sleeper")


def test_a_wait_completes_during_a_pause_but_the_handler_does_not_run(engine, sleeping):
    actions.pause(ADMIN, sleeping.id)
    engine.advance(200)
    assert (sleeping.status, sleeping.history[-1]) == ("PAUSED", "WaitSucceeded")
    actions.resume(ADMIN, sleeping.id)
    engine.settle()
    assert sleeping.status == "SUCCEEDED"


@pytest.mark.parametrize(("pause_deadline", "status"), [(False, "TIMED_OUT"), (True, "PAUSED")])
def test_a_pause_holds_the_deadline_only_if_asked(engine, sleeping, pause_deadline, status):
    actions.pause(ADMIN, sleeping.id, pause_deadline=pause_deadline)
    engine.advance(5000)
    assert sleeping.status == status


def test_wake_ends_a_wait_early(engine, sleeping):
    actions.wake(ADMIN, sleeping.id)
    engine.settle()
    assert sleeping.status == "SUCCEEDED"


def test_an_extended_deadline_moves_its_callbacks_too(engine):
    engine.function(lambda event, context: context.create_callback().result(), name="ask", execution_timeout=100)
    run = engine.start("ask")
    actions.extend_deadline(ADMIN, run.id, 100)
    engine.advance(150)
    assert (run.status, run.row.callbacks.get().closes_at) == ("RUNNING", run.row.deadline)
    (callback,) = run.callbacks
    engine.advance(60)
    assert (run.status, run.callbacks) == ("TIMED_OUT", [])
    with pytest.raises(CallbackClosed):
        actions.succeed_callback(ADMIN, callback)


@pytest.mark.parametrize(("children", "status"), [(False, "RUNNING"), (True, "STOPPED")])
def test_stopping_a_parent_stops_its_descendants_only_if_asked(engine, sleeping, children, status):
    engine.function(lambda depth, context: context.invoke("nest" if depth else "sleeper", depth - 1), name="nest")
    run = engine.start("nest", 1)
    actions.stop(ADMIN, run.id, children=children)
    assert (run.children[0].status, run.children[0].children[0].status) == (status, status)


@pytest.mark.parametrize("action", [actions.stop, actions.pause, actions.resume, actions.retry, actions.wake])
def test_a_succeeded_execution_refuses(engine, action):
    engine.function(lambda event, context: 1, name="one")
    run = engine.start("one")
    with pytest.raises(Conflict, match="SUCCEEDED"):
        action(ADMIN, run.id)


def test_a_stopped_execution_that_never_ran_is_not_claimed(engine, sleeping):
    actions.stop(ADMIN, Run.start("sleeper").id)
    assert engine.claim() is None


def test_an_execution_that_ends_while_pausing_was_never_paused(engine):
    engine.function(
        lambda event, context: context.step(lambda: actions.pause(ADMIN, this_execution(context)).status), name="f"
    )
    run = engine.start("f")
    assert (run.result, "ExecutionPaused" in run.history) == ("PAUSING", False)
