"""What an execution's row says about its failure, its map items and its deadline."""

import json
from contextlib import suppress

import pytest
from aws_durable_execution_sdk_python import StepError
from aws_durable_execution_sdk_python.config import CompletionConfig, Duration, MapConfig, NestingType, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision
from aws_durable_execution_sdk_python.serdes import JsonSerDes, SerDes

from executions.models import Execution
from executions.models.execution import FAILING, INCOMPLETE
from executions.services import actions
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN

EVERY_MINUTE = StepConfig(retry_strategy=lambda error, attempt: RetryDecision(True, Duration(60)))
ALL = CompletionConfig.all_completed()


def failing_step(context, message="", name="charge"):
    def body():
        raise ValueError(message)

    return context.step(body, name=name, config=NO_RETRY)


def blamed(run):
    return run.row.current_name, run.row.error_type


@pytest.mark.parametrize("message", ["", "declined"])
@pytest.mark.parametrize("kind", [ValueError, RuntimeError])
@pytest.mark.parametrize("inside", ["", "inner"])
def test_an_error_of_the_handlers_own_is_not_blamed_on_a_step_that_it_caught(engine, message, kind, inside):
    def work(context):
        context.create_callback("never awaited")
        with suppress(StepError):
            failing_step(context, message)
        raise kind(message)

    engine.function(lambda event, c: c.run_in_child_context(work, name=inside) if inside else work(c), name="own")
    assert blamed(engine.complete("own")) == (inside, kind.__name__)


@pytest.mark.parametrize("nesting", NestingType)
def test_an_error_that_is_let_through_is_blamed_on_the_step_that_raised_it(engine, nesting):
    def inner(context):
        config = MapConfig(nesting_type=nesting)
        context.map([1], lambda item, *_: failing_step(item), config=config).throw_if_error()

    @engine.function
    def through(event, context):
        with suppress(StepError):
            failing_step(context, name="caught")
        context.run_in_child_context(inner)

    assert blamed(engine.complete("through")) == ("charge", "ValueError")


def counts(run):
    return run.row.failed_items, run.row.unfinished_items


@pytest.mark.parametrize("nesting", NestingType)
@pytest.mark.parametrize("padding", [0, 100_000], ids=["stored", "summarized"])
def test_failed_items_are_counted_across_retries(engine, nesting, padding):
    broken = {1, 4}

    def item(context, number, *_):
        return context.step(lambda: 1 / (number not in broken) and "x" * padding, config=NO_RETRY)

    @engine.function
    def batch(event, context):
        result = context.map(range(6), item, name="all", config=MapConfig(nesting_type=nesting, completion_config=ALL))
        if result.failure_count > 1:
            result.throw_if_error()

    run = engine.complete("batch")
    assert (run.status, counts(run)) == ("FAILED", (2, 0))
    broken.remove(1)
    engine.retry(run)
    assert (run.status, counts(run), Execution.objects.filter(INCOMPLETE).count()) == ("SUCCEEDED", (1, 0), 1)
    broken.clear()
    engine.retry(run, from_operation=run.operation("all").id)
    assert (run.status, counts(run), Execution.objects.filter(INCOMPLETE).count()) == ("SUCCEEDED", (0, 0), 0)


@pytest.mark.parametrize("nesting", NestingType)
def test_items_that_never_ran_are_counted_and_previewed(engine, nesting):
    @engine.function
    def batch(throws, context):
        config = MapConfig(nesting_type=nesting, max_concurrency=1)
        result = context.map(range(10), lambda c, n, *_: c.step(lambda: 1 / (n - 3), config=NO_RETRY), config=config)
        if throws:
            result.throw_if_error()

    assert counts(engine.complete("batch", False)) == (1, 6)
    assert list(actions.preview_retry(ADMIN, engine.complete("batch", True).id).never_run.values()) == [6]


class CountOnly(SerDes):
    def serialize(self, value, serdes_context):
        return json.dumps(len(value.all))

    def deserialize(self, data, serdes_context):
        return json.loads(data)


@pytest.mark.parametrize(("nesting", "expected"), [(NestingType.NESTED, (1, 0)), (NestingType.FLAT, (0, 0))])
def test_a_maps_own_serializer_never_makes_finished_items_look_unfinished(engine, nesting, expected):
    config = MapConfig(nesting_type=nesting, completion_config=ALL, serdes=CountOnly(), item_serdes=JsonSerDes())

    @engine.function
    def batch(event, context):
        context.map(range(3), lambda c, n, *_: c.step(lambda: 1 / n, config=NO_RETRY), config=config)

    run = engine.complete("batch")
    assert (run.status, counts(run)) == ("SUCCEEDED", expected)


@pytest.mark.parametrize("together", [False, True], ids=["in sequence", "in another branch"])
def test_a_handled_retry_comes_back_when_another_step_fails(engine, together):
    broken = {"first", "second"}

    def step(context, name):
        context.step(lambda: 1 / (name not in broken), name=name, config=EVERY_MINUTE)

    @engine.function
    def flaky(event, context):
        branches = [lambda c: step(c, "first"), lambda c: c.wait(150) or step(c, "second")]
        return len(context.parallel(branches).all) if together else [branch(context) for branch in branches]

    def failing():
        return list(Execution.objects.filter(FAILING).values_list("current_name", flat=True))

    run = engine.start("flaky")
    assert failing() == ["first"]
    actions.mark_handled(ADMIN, run.id)
    engine.advance(130)
    assert failing() == []
    if not together:
        broken.remove("first")
    engine.advance(400)
    assert failing() == ["second"]


def test_a_wait_that_outlasts_the_deadline_is_flagged_until_that_is_extended(engine):
    engine.function(lambda event, context: context.wait(10) or context.wait(500), name="slow", execution_timeout=100)
    extended, timed_out = engine.start("slow"), engine.start("slow")
    assert not extended.row.outlasts_deadline
    engine.advance(11)
    actions.extend_deadline(ADMIN, extended.id, 100)
    assert (extended.row.outlasts_deadline, timed_out.row.outlasts_deadline) == (True, True)
    actions.extend_deadline(ADMIN, extended.id, 400)
    engine.advance(100)
    assert (extended.row.outlasts_deadline, timed_out.row.outlasts_deadline) == (False, False)
