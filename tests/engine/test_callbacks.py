import pytest
from aws_durable_execution_sdk_python.config import CallbackConfig, Duration

from durable_admin import request_approval
from executions import limits
from executions.auth.principal import Principal
from executions.database import clock
from executions.errors import CallbackClosed, Forbidden, Invalid, NotFound, TooLarge
from executions.services import actions
from tests.support.runs import ADMIN


@pytest.fixture
def waiting(engine):
    config = CallbackConfig(timeout=Duration(100), heartbeat_timeout=Duration(40))
    engine.function(lambda event, context: context.create_callback("ask", config).result(), name="ask")
    run = engine.start("ask")
    return run, run.callbacks[0]


def test_the_handler_gets_the_answers_text(engine, waiting):
    run, callback = waiting
    actions.succeed_callback(ADMIN, callback, '{"n": 9223372036854775807}')
    engine.settle()
    assert run.result == '{"n": 9223372036854775807}'


def test_a_rejection_fails_it_with_the_error(engine, waiting):
    run, callback = waiting
    actions.fail_callback(ADMIN, callback, {"ErrorType": "No", "ErrorMessage": "too dear"})
    engine.settle()
    assert (run.status, run.row.error_type, run.error["ErrorMessage"]) == ("FAILED", "No", "too dear")


def test_a_second_answer_is_told_who_was_first(waiting):
    run, callback = waiting
    actions.succeed_callback(ADMIN, callback, "1")
    with pytest.raises(CallbackClosed, match="test-admin already approved"):
        actions.fail_callback(ADMIN, callback)
    assert run.operation("ask").result == "1"


def test_a_missed_heartbeat_times_it_out(engine, waiting):
    run, _ = waiting
    engine.advance(41)
    assert (run.status, run.row.error_type) == ("FAILED", "Callback.Heartbeat")


def test_heartbeats_do_not_put_off_the_timeout(engine, waiting):
    run, callback = waiting
    for _ in range(3):
        engine.advance(30)
        actions.heartbeat_callback(ADMIN, callback)
    engine.advance(11)
    assert (run.status, run.row.error_type) == ("FAILED", "Callback.Timeout")


def test_an_answer_is_late_even_before_the_scheduler_has_noticed(waiting):
    clock.advance(41)
    with pytest.raises(CallbackClosed, match="timed out"):
        actions.succeed_callback(ADMIN, waiting[1])


def test_a_refused_answer_leaves_it_waiting(waiting):
    run, callback = waiting
    with pytest.raises(TooLarge):
        actions.succeed_callback(ADMIN, callback, "x" * (limits.OPERATION_BYTES + 1))
    with pytest.raises(NotFound):
        actions.succeed_callback(ADMIN, "a/b+c\x00")
    assert run.callbacks == [callback]


@pytest.fixture
def approval(engine):
    @engine.function
    def refund(event, context):
        schema = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
        decision = request_approval(context, "Refund?", schema=schema, group="finance")
        return [bool(decision), decision.by, decision.comment, decision.values]

    return engine.start("refund")


FINANCE = Principal("approver", "approver", groups=frozenset({"finance"}))


def test_an_approval_checks_group_and_schema_and_stamps_the_identity(engine, approval):
    (callback,) = approval.callbacks
    with pytest.raises(Forbidden, match="finance"):
        actions.succeed_callback(ADMIN, callback, '{"amount": 1}')
    with pytest.raises(Invalid, match="amount"):
        actions.succeed_callback(FINANCE, callback, '{"amount": "one"}')
    actions.succeed_callback(FINANCE, callback, '{"amount": 1, "by": "someone else"}', "fine")
    engine.settle()
    assert approval.result == [True, "approver", "fine", {"amount": 1, "by": "someone else"}]


def test_a_rejected_approval_is_an_answer(engine, approval):
    actions.fail_callback(FINANCE, approval.callbacks[0], comment="no receipt")
    engine.settle()
    assert approval.result == [False, "approver", "no receipt", None]
