import threading
from datetime import timedelta
from decimal import Decimal

import pytest
from aws_durable_execution_sdk_python import durable_execution, durable_step
from aws_durable_execution_sdk_python.config import Duration, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision
from aws_durable_execution_sdk_python.serdes import PassThroughSerDes
from aws_durable_execution_sdk_python.waits import WaitForConditionConfig, WaitForConditionDecision
from django.contrib.auth.models import Group
from django.db import connection, transaction

from executions import limits
from executions.database import clock
from executions.models import Operation
from tests.support.engine import NO_RETRY
from tests.support.waiting import eventually

THREE_TRIES = StepConfig(retry_strategy=lambda error, attempt: RetryDecision(attempt < 3, Duration(30)))


def test_an_unmodified_handler_replays_without_repeating_a_step(engine):
    calls = []

    @durable_step
    def double(step, number):
        calls.append(number)
        return Decimal(number) * 2

    @durable_execution
    def plain_sdk(event, context):
        doubled = context.step(double(event["n"]))
        context.wait(Duration.from_hours(1))
        return str(doubled)

    engine.register(plain_sdk)
    run = engine.complete("plain_sdk", {"n": 21})
    assert (run.result, calls) == ("42", [21])
    assert run.history == [
        *("ExecutionStarted", "StepStarted", "StepSucceeded", "WaitStarted", "InvocationCompleted"),
        *("WaitSucceeded", "InvocationCompleted", "ExecutionSucceeded"),
    ]


def test_short_forms_work_in_children_and_branches(engine):
    @engine.function
    def short(event, context):
        def branch(child):
            child.wait(timedelta(minutes=1))
            return [child.step(lambda item=item: item) for item in "ab"]

        context.wait(3600)
        inner = context.run_in_child_context(lambda child: child.parallel([branch]).get_results())
        return [inner, context.step(lambda step: step.attempt), context.step(dict)]

    assert engine.complete("short").result == [[["a", "b"]], 1, {}]


def test_each_failed_attempt_keeps_its_error_and_traceback(engine):
    def flaky(step):
        if step.attempt < 3:
            raise KeyError(f"attempt {step.attempt}")
        return "done"

    engine.function(lambda event, context: context.step(flaky, config=THREE_TRIES), name="flaky")
    run = engine.start("flaky")
    assert (run.row.waiting_for, run.row.error_type) == ("retry", "KeyError")
    engine.run(run.id)
    failures = [event for event in run.events if event.type == "StepFailed"]
    assert run.result == "done"
    assert [event.details["RetryDetails"] for event in failures] == [
        {"CurrentAttempt": attempt, "NextAttemptDelaySeconds": 30} for attempt in (1, 2)
    ]
    assert all('raise KeyError(f"attempt' in "\n".join(event.error["StackTrace"]) for event in failures)


def test_a_failure_goes_by_the_step_that_raised_it(engine):
    engine.function(lambda event, context: context.step(lambda: 1 / 0, name="divide", config=NO_RETRY), name="f")
    row = engine.start("f").row
    assert (row.status, row.current_name, row.error_type) == ("FAILED", "divide", "ZeroDivisionError")


def test_a_handlers_own_exception_keeps_its_traceback(engine):
    engine.function(lambda event, context: event["absent"], name="f")
    assert 'event["absent"]' in "\n".join(engine.start("f").error["StackTrace"])


def test_a_condition_carries_its_state_between_polls(engine):
    def strategy(state, attempt):
        return WaitForConditionDecision(state < 3, Duration(60))

    config = WaitForConditionConfig(wait_strategy=strategy, initial_state=0)
    engine.function(lambda event, context: context.wait_for_condition(lambda state, _: state + 1, config), name="poll")
    run = engine.complete("poll")
    assert [event.payload for event in run.events if event.type == "StepSucceeded"] == ["1", "2", "3"]


def test_a_year_long_wait_holds_nothing(engine):
    engine.function(lambda event, context: context.wait(365 * 86400), name="year", execution_timeout=366 * 86400)
    run = engine.start("year")
    assert (run.row.token, run.row.ready_at, run.row.waiting_for) == (None, None, "timer")
    engine.advance(365 * 86400 - 60)
    assert run.status == "RUNNING"
    engine.advance(60)
    assert run.status == "SUCCEEDED"


def test_an_execution_times_out_with_the_configuration_it_started_with(engine):
    engine.function(lambda event, context: context.wait(100), name="slow", execution_timeout=50)
    first = engine.start("slow")
    engine.function(lambda event, context: context.wait(100), name="slow", execution_timeout=500)
    second = engine.start("slow")
    engine.advance(200)
    assert (first.status, first.history[-1], second.status) == ("TIMED_OUT", "ExecutionTimedOut", "SUCCEEDED")


def test_steps_use_the_orm_and_a_failed_transaction_rolls_back(engine):
    def create(step):
        with transaction.atomic():
            Group.objects.create(name=f"attempt {step.attempt}")
            assert step.attempt > 1

    engine.function(lambda event, context: context.step(create, config=THREE_TRIES), name="orm")
    assert engine.complete("orm").status == "SUCCEEDED"
    assert [group.name for group in Group.objects.all()] == ["attempt 2"]


def test_a_checkpoint_is_never_part_of_the_handlers_transaction(engine):
    @engine.function
    def wrapped(event, context):
        with transaction.atomic():
            context.step(lambda: 1, name="inside")
            raise RuntimeError("roll back")

    run = engine.start("wrapped")
    if connection.vendor == "sqlite":
        assert "inside transaction.atomic()" in run.error["ErrorMessage"]
    else:
        assert (run.error["ErrorMessage"], run.result_of("inside")) == ("roll back", 1)


def test_logs_are_stored_by_step_and_not_repeated_by_replay(engine):
    @engine.function
    def chatty(event, context):
        context.logger.info("before %s", "all")
        context.step(lambda step: step.logger.warning("inside", extra={"order": 7}), name="talk")
        for _ in range(2):
            context.logger.info("twice")
        callback = context.create_callback()
        context.wait(5)
        context.logger.info("about to await")
        callback.result()

    run = engine.start("chatty")
    engine.advance(5)
    engine.answer(run)
    assert run.logs == ["before all", 'inside {"order": 7}', "twice", "twice", "about to await"]
    assert run.row.logs.get(level="WARNING").operation_id == run.operation("talk").id


def test_the_lambda_context_describes_the_invocation(engine):
    @engine.function(version=3, timeout=60)
    def about(event, context):
        lambda_context = context.lambda_context
        assert 0 < lambda_context.get_remaining_time_in_millis() <= 60_000
        return [lambda_context.invoked_function_arn, lambda_context.function_version, lambda_context.aws_request_id]

    run = engine.start("about:3")
    request_id = run.events[-2].details["RequestId"]
    assert run.result == ["arn:aws:lambda:us-east-1:123456789012:function:about:3", "3", request_id]


def test_an_oversized_result_has_one_effect_and_names_the_limit(engine):
    calls = []

    @engine.function
    def big(event, context):
        try:
            context.step(lambda: calls.append(1) or "x" * (limits.RESULT_BYTES + 1), name="big")
        except Exception:
            context.step(lambda: calls.append(2))

    run = engine.complete("big")
    assert (run.status, calls) == ("FAILED", [1])
    assert "the limit is 6,291,456 bytes" in run.error["ErrorMessage"]


def test_an_oversized_result_does_not_cost_a_sibling_its_own(engine):
    began, refused = threading.Event(), threading.Event()

    def big(branch):
        try:
            branch.step(lambda: began.wait(30) and "x" * 2**23)
        finally:
            refused.set()

    def small(branch):
        branch.step(lambda: began.set() or refused.wait(30), name="small")

    engine.function(lambda event, context: context.parallel([big, small]).total_count, name="pair")
    run = engine.start("pair")
    assert (run.status, run.result_of("small")) == ("FAILED", True)


@pytest.mark.parametrize(("size", "status"), [(limits.RESULT_BYTES - 10, "SUCCEEDED"), (limits.RESULT_BYTES, "FAILED")])
def test_an_executions_result_has_a_limit(engine, size, status):
    engine.function(lambda event, context: "x" * size, name="large")
    assert engine.start("large").status == status


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda context: context.step(lambda: 1, name="n" * 5000), "has 5,000 characters; the limit is 256"),
        (lambda context: context.wait(10**12), "it must be from 1 to 31,622,400 s"),
        (lambda context: context.step(object), "Unsupported type"),
        (lambda context: object(), "not JSON serializable"),
    ],
)
def test_what_cannot_be_stored_fails_at_once_and_says_why(engine, body, message):
    engine.function(lambda event, context: body(context), name="bad")
    engine.function(lambda event, context: "fine", name="good")
    bad = engine.complete("bad")
    assert (bad.status, bad.row.invocations) == ("FAILED", 1)
    assert message in bad.error["ErrorMessage"]
    assert engine.start("good").result == "fine"


def test_nul_and_lone_surrogates_are_recorded_exactly(engine):
    odd = "a\x00b\ud800c\uffff0000"

    def fail(step):
        step.logger.info(odd)
        raise ValueError(odd)

    @engine.function
    def awkward(event, context):
        raw = context.step(lambda: odd, name=odd, config=StepConfig(serdes=PassThroughSerDes()))
        context.wait(1)
        assert (raw, event) == (odd, "\x00")
        context.step(fail, config=NO_RETRY)

    run = engine.complete("awkward", "\x00")
    assert (run.error["ErrorMessage"], run.row.error_message, run.logs) == (odd, odd, [odd])
    assert run.operation(odd).result == odd
    assert run.events[0].payload == r'"\u0000"'


def test_a_step_is_dated_from_when_it_began_not_from_its_checkpoint(engine):
    began = []
    engine.function(
        lambda event, context: [context.step(lambda: began.append(clock.estimate())) for _ in "ab"], name="f"
    )
    run = engine.start("f")
    assert all(operation.started_at <= moment for operation, moment in zip(run.operations, began, strict=True))
    assert [event.at for event in run.events] == sorted(event.at for event in run.events)


@pytest.mark.parametrize("quick_steps", [0, 1, 200])
def test_a_slow_step_shows_as_started_however_busy_the_invocation_was_before(engine, quick_steps):
    def is_shown():
        return Operation.objects.filter(name="slow", status="STARTED").exists()

    @engine.function
    def flow(event, context):
        for _ in range(quick_steps):
            context.step(lambda: 1)
        return context.step(lambda: eventually(is_shown), name="slow", config=NO_RETRY)

    assert engine.start("flow").result is True
