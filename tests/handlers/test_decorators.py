"""Decorators around a durable handler, Powertools' among them."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import Duration
from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities import idempotency as powertools

import durable_admin
from durable_admin.powertools import DurableAdminPersistenceLayer
from executions.engine import store
from executions.handlers.lambda_context import LambdaContext
from executions.handlers.sdk import driver
from executions.models import IdempotencyKey


def sleeper(event, context):
    first = context.step(lambda _: event["id"], name="first")
    context.wait(Duration(5))
    return first


def test_an_outer_decorator_gets_lambdas_dict_and_may_pass_on_a_copy_from_any_thread(engine):
    seen = []

    def outer(event, context):
        seen.append(event)
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(durable_execution(sleeper), json.loads(json.dumps(event)), context).result()

    engine.register(outer)
    run = engine.complete("outer", {"id": 7})
    assert (run.result, type(seen[1]), seen[1].get("DurableExecutionArn")) == (7, dict, run.row.arn)
    operations = seen[1]["InitialExecutionState"]["Operations"]
    assert [operation["Type"] for operation in operations] == ["EXECUTION", "STEP", "WAIT"]
    assert operations[0]["StartTimestamp"] == round(run.row.started_at.timestamp() * 1000)


def test_powertools_logs_the_event(engine):
    logger = Logger(service="outer decorator", stream=(stream := io.StringIO()))
    engine.register(logger.inject_lambda_context(log_event=True)(durable_execution(sleeper)), name="logged")
    run = engine.complete("logged", {"id": 7})
    assert (run.result, json.loads(stream.getvalue().splitlines()[0])["message"]["DurableExecutionArn"]) == (
        7,
        run.row.arn,
    )


def replayed(handler, run):
    """As the replay check does, which must leave every idempotency key as it is."""
    before, started = list(IdempotencyKey.objects.values()), store.first_event(run.row)
    outcome = driver.replay(handler, run.row, run.operations, started.payload, LambdaContext(run.row, started))
    assert list(IdempotencyKey.objects.values()) == before
    return outcome


def powertools_guard(function):
    config = powertools.IdempotencyConfig(event_key_jmespath="id")
    return powertools.idempotent(persistence_store=DurableAdminPersistenceLayer(), config=config, key_prefix="p")(
        function
    )


def our_guard(function):
    return durable_admin.idempotent(key="id", scope="ours")(function)


@pytest.mark.parametrize("guard", [powertools_guard, our_guard])
def test_the_replay_check_looks_through_a_guarded_handler(engine, guard):
    handler = engine.register(durable_execution(guard(sleeper)), name="guarded")
    run = engine.complete("guarded", {"id": 7})
    changed = durable_execution(guard(lambda event, context: context.step(lambda _: 1, name="other")))
    for _ in ("with its idempotency key", "without"):
        assert (replayed(handler, run).result, replayed(changed, run).is_mismatch) == ("7", True)
        IdempotencyKey.objects.all().delete()


def test_a_duplicate_that_finished_first_is_not_changed_code(engine):
    @durable_execution
    @powertools_guard
    def guarded(event, context):
        return context.create_callback().result()

    engine.register(guarded)
    overtaken = engine.start("guarded", {"id": 7})
    IdempotencyKey.objects.all().delete()  # as when it expires during a long wait
    engine.answer(engine.start("guarded", {"id": 7}), "the duplicate's")
    engine.answer(overtaken, "its own")
    assert (overtaken.status, "the duplicate's" in overtaken.result) == ("SUCCEEDED", True)


@pytest.mark.filterwarnings("ignore:Couldn't determine the remaining time")
@pytest.mark.parametrize("ours", [False, True])
def test_the_replay_check_does_no_guarded_work_outside_steps(engine, ours):
    calls = []
    theirs = powertools.idempotent_function(
        data_keyword_argument="order", persistence_store=DurableAdminPersistenceLayer()
    )

    @(our_guard if ours else theirs)
    def charge(order):
        calls.append(order)
        return {"paid": True}

    @engine.function
    def flow(event, context):
        try:
            paid = charge(order=event)
            return context.step(lambda: paid, name="ship")
        finally:
            context.step(lambda: None, name="clean up")

    run = engine.start("flow", {"id": 7})
    assert replayed(flow, run).result == '{"paid": true}'
    IdempotencyKey.objects.all().delete()
    assert (replayed(flow, run).is_mismatch, len(calls)) == (False, 1)
