import threading

import pytest

from executions.database import clock
from executions.engine import children, due
from executions.services import actions
from tests.support.runs import ADMIN, Run


@pytest.fixture
def caller(engine):
    engine.function(lambda target, context: context.invoke(target, {"n": 2}, name="call"), name="caller")


@pytest.mark.parametrize(
    ("target", "result"),
    [
        ("child", "v2"),
        ("child:$LATEST", "v2"),
        ("child:1", "v1"),
        ("child:prod", "v1"),
        ("arn:aws:lambda:eu-west-1:210987654321:function:child:1", "v1"),
        ("123456789012:function:child", "v2"),
        ("plain", 4),
    ],
)
def test_a_child_is_found_by_name_version_alias_or_arn(engine, caller, target, result):
    engine.function(lambda event, context: "v1", name="child", version=1, aliases=["prod"])
    engine.function(lambda event, context: "v2", name="child", version=2)
    engine.register(lambda event, context: event["n"] * 2, name="plain", durable=False)
    run = engine.start("caller", target)
    assert run.result == result
    assert run.history[1:4] == ["ChainedInvokeStarted", "InvocationCompleted", "ChainedInvokeSucceeded"]


@pytest.mark.parametrize("durable", [True, False])
def test_a_childs_failure_reaches_the_caller(engine, caller, durable):
    (engine.function if durable else lambda f, **o: engine.register(f, durable=False, **o))(lambda *_: 1 / 0, name="c")
    run = engine.start("caller", "c")
    assert (run.status, run.operation("call").error["ErrorType"]) == ("FAILED", "ZeroDivisionError")


def test_a_childs_timeout_and_stop_reach_the_caller(engine, caller):
    engine.function(lambda event, context: context.wait(100), name="slow", execution_timeout=10)
    timed_out, stopped = engine.start("caller", "slow"), engine.start("caller", "slow")
    actions.stop(ADMIN, stopped.children[0].id, "not needed")
    engine.advance(11)
    assert (timed_out.status, timed_out.operation("call").status) == ("FAILED", "TIMED_OUT")
    assert (stopped.operation("call").status, stopped.error["ErrorMessage"]) == ("STOPPED", "not needed")


def test_an_unknown_function_fails_the_invoke_and_a_retry_tries_again(engine, caller):
    run = engine.start("caller", "later")
    assert "no function named 'later'" in run.error["ErrorMessage"]
    assert run.row.error_message == "The invoked function could not be started."
    engine.function(lambda event, context: "here now", name="later")
    engine.retry(run)
    assert run.result == "here now"


def test_a_fast_childs_outcome_waits_for_the_callers_invocation_to_end(engine):
    engine.register(lambda event, context: "quick", name="quick", durable=False)

    @engine.function
    def parent(event, context):
        try:
            return context.invoke("quick", {})
        finally:
            if child := engine.database.call(engine.claim):
                thread = threading.Thread(target=engine.invoke, args=[child])
                thread.start()
                thread.join()
                ran.append(child)

    ran = []
    run = engine.start("parent")
    assert (run.result, len(ran)) == ("quick", 1)
    completed, succeeded = (next(e for e in run.events if e.type == kind) for kind in _ORDERED)
    assert completed.number < succeeded.number or succeeded.at - run.events[1].at >= children.GRACE


_ORDERED = ("InvocationCompleted", "ChainedInvokeSucceeded")


def test_the_scheduler_reports_for_a_child_whose_process_died_first(engine, caller, monkeypatch):
    engine.function(lambda event, context: "done", name="child")
    run = Run.start("caller", "child")
    engine.invoke(engine.claim())
    monkeypatch.setattr("executions.engine.after_end.on_commit", lambda execution: None)
    engine.invoke(engine.claim())
    assert run.operation("call").status == "STARTED"
    clock.advance(2)
    due.run_due()
    assert (run.operation("call").status, run.children[0].row.due_at) == ("SUCCEEDED", None)
