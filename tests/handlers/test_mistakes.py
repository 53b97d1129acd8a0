"""Handlers that the SDK alone would let give a wrong result, or fail without saying why."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from aws_durable_execution_sdk_python import durable_parallel_branch, durable_step, durable_with_child_context
from aws_durable_execution_sdk_python.exceptions import SerDesError

from executions import limits
from tests.handlers.deploys import Deploys


@pytest.fixture
def calls():
    return []


def on_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def with_an_ended_context(context, work):
    kept = []
    context.run_in_child_context(lambda child: kept.append(child))
    kept[0].step(work)


@pytest.mark.parametrize(
    ("mistake", "kind"),
    [
        (lambda context, work: context.step(lambda: context.step(work)), "NestedOperation"),
        (lambda context, work: context.step(lambda: context.wait(1)), "NestedOperation"),
        (lambda context, work: context.wait_for_callback(lambda _: context.step(work)), "NestedOperation"),
        (lambda context, work: context.step(lambda: on_another_thread(lambda: context.step(work))), "WrongContext"),
        (lambda context, work: context.run_in_child_context(lambda child: context.step(work)), "WrongContext"),
        (lambda context, work: context.map([1, 2], lambda *_: context.step(work)), "WrongContext"),
        (with_an_ended_context, "WrongContext"),
    ],
)
def test_an_operation_out_of_place_fails_at_once_even_if_caught(engine, calls, mistake, kind):
    @engine.function
    def order(event, context):
        with suppress(Exception):
            mistake(context, lambda: calls.append("reserve"))
        context.step(lambda: calls.append("ship"))

    run = engine.start("order")
    assert (run.status, run.error["ErrorType"], calls) == ("FAILED", f"Execution.{kind}", [])
    assert "at tests/handlers/test_mistakes.py:" in run.error["ErrorMessage"]


@pytest.mark.parametrize(
    ("mistake", "mended"),
    [
        ("context.step(lambda: context.step(send))", "context.step(send)"),
        ("context.step(lambda: context.step(send))", "context.run_in_child_context(lambda child: child.step(send))"),
        ("context.map([1], lambda c, *_: context.step(send))", "context.map([1], lambda c, *_: c.step(send))"),
        ("context.map([send], prepared)", "context.map([send], lambda c, item, *_: c.step(prepared(item)))"),
        ("context.run_in_child_context(prepared)", "context.run_in_child_context(prepared(send))"),
    ],
)
def test_the_advice_in_the_error_lets_a_retry_succeed(engine, tmp_path, mistake, mended):
    deploys = Deploys(engine, tmp_path)
    run = deploys.start("context.step(charge)", mistake)
    deploys.deploy("context.step(charge)", mended)
    engine.retry(run)
    assert (run.status, deploys.ran) == ("SUCCEEDED", ["charge", "send"]), run.error


def test_a_context_can_be_handed_to_another_thread_in_turn(engine):
    engine.function(lambda event, context: on_another_thread(lambda: context.step(lambda: 1)), name="handed")
    assert engine.start("handed").result == 1


def fails_once(step):
    return 1 / (step.attempt - 1)


SUSPENSIONS = {
    "wait": lambda context: context.wait(60),
    "backoff": lambda context: context.step(fails_once),
    "callback": lambda context: context.create_callback().result(),
    "branch": lambda context: context.parallel([lambda branch: branch.wait(60)]),
}
PLACES = {
    "handler": lambda context, body: body(context),
    "child": lambda context, body: context.run_in_child_context(body),
    "branch": lambda context, body: context.parallel([body]).get_results()[0],
}


def complete(engine, place, body):
    engine.function(lambda event, context: PLACES[place](context, body), name="flow")
    run = engine.complete("flow")
    if run.callbacks:
        engine.answer(run)
    return run


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("suspension", SUSPENSIONS)
def test_a_finally_block_cleans_up_once_at_the_end(engine, calls, place, suspension):
    def body(context):
        try:
            context.step(lambda: calls.append("reserve"), name="reserve")
            SUSPENSIONS[suspension](context)
            context.step(lambda: calls.append("ship"), name="ship")
        finally:
            context.step(lambda: calls.append("clean up"), name="clean up")

    assert (complete(engine, place, body).status, calls) == ("SUCCEEDED", ["reserve", "ship", "clean up"])


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("then", [lambda: "too early", lambda: 1 / 0], ids=["returns", "raises"])
def test_catching_a_suspension_does_not_end_the_wait(engine, place, then):
    def body(context):
        try:
            context.wait(60)
        except BaseException:
            return then()
        return "waited"

    assert complete(engine, place, body).result == "waited"


@durable_step
def charge(step, *arguments):
    pytest.fail("it ran")


@durable_with_child_context
def fulfil(child, *arguments):
    pytest.fail("it ran")


async def fetch():
    pytest.fail("it ran")


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (
            lambda context: context.map([1, 2], charge),
            "charge was never run. Calling a function that has @durable_step",
        ),
        (lambda context: context.step(charge), "context.step(charge(…))"),
        (lambda context: context.step(lambda: charge(1)), "charge was never run"),
        (lambda context: context.run_in_child_context(fulfil), "fulfil was never run"),
        (lambda context: context.parallel([durable_parallel_branch()(print)]), "@durable_parallel_branch"),
        (
            lambda context: context.run_in_child_context(lambda child: fetch()),
            "fetch was never run. It is an `async def`",
        ),
    ],
)
def test_a_function_that_was_only_prepared_is_named(engine, mistake, said):
    engine.function(lambda event, context: mistake(context), name="flow")
    error = engine.start("flow").error
    assert (error["ErrorType"], said in error["ErrorMessage"]) == ("Execution.FunctionNotRun", True)


@pytest.mark.parametrize(
    ("result", "kind"), [(object, "SerDesError"), (lambda: "x" * limits.RESULT_BYTES, "RequestTooLargeException")]
)
def test_a_result_that_cannot_be_stored_says_that_the_step_ran(engine, result, kind):
    engine.function(lambda event, context: context.step(lambda: result(), name="charge"), name="flow")
    run = engine.start("flow")
    for error in (run.error, run.operation("charge").error):
        assert error["ErrorType"].endswith(kind)
        assert error["ErrorMessage"].startswith("The step ran, but its result could not be stored. ")


def test_a_handler_that_catches_that_error_sees_the_same_on_replay(engine, calls):
    @engine.function
    def flow(event, context):
        try:
            context.step(lambda: object())
        except SerDesError as error:
            calls.append(str(error.message))
        context.wait(1)

    assert (engine.complete("flow").status, len(calls), len(set(calls))) == ("SUCCEEDED", 2, 1)
