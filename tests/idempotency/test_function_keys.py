import json
import re

import pytest

import durable_admin
from executions.database import clock
from executions.engine import after_end
from executions.errors import Invalid
from executions.models import Execution, IdempotencyKey
from executions.retention import purge
from executions.services import actions
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.engine import NO_RETRY
from tests.support.lambda_api import lambda_client
from tests.support.runs import ADMIN

DAY = 86400


@pytest.fixture
def declare(engine):
    def declare(key="order.id", **options):
        effects = []

        @engine.function(idempotency_key=key, execution_timeout=300 * DAY, **{"retention_days": 2} | options)
        def checkout(event, context):
            context.step(lambda: effects.append(event))
            if event.get("wait"):
                context.wait(event["wait"])
            return context.step(lambda: 1 / event.get("parts", 1), config=NO_RETRY)

        return effects

    return declare


def send(order=1, **more):
    return actions.start(ADMIN, "checkout", json.dumps({"order": {"id": order}, **more}))


def test_every_door_gives_a_duplicate_the_first_execution(engine, declare):
    effects = declare()

    @engine.function
    def caller(event, context):
        return context.invoke("checkout", event)

    first = engine.complete("checkout", {"order": {"id": 1}, "delivery": 1})
    again = {"delivery": 2, "order": {"id": 1}}
    assert durable_admin.start("checkout", again, name="another-name").id == first.id
    reply = Api().post("/functions/checkout/executions", {"input": again})
    assert (reply.status_code, reply.data["id"]) == (200, str(first.id))
    reply = lambda_client().invoke(FunctionName="checkout:$LATEST", Payload=json.dumps(again))
    assert (reply["DurableExecutionArn"], json.load(reply["Payload"])) == (first.row.arn, 1)
    reply = signed_in("operator", "someone").post(
        "/executions/start/", {"function": "checkout", "input": json.dumps(again)}
    )
    assert str(first.id) in reply["Location"]
    assert engine.complete("caller", again).result == 1
    assert (len(effects), IdempotencyKey.objects.get().duplicates) == (1, 5)
    assert re.search(r"Duplicates.{0,200}\b5\b", signed_in().get(f"/executions/{first.id}/").text, re.DOTALL)


def test_a_key_that_outlives_its_execution_ends_duplicates_at_every_door(engine, declare):
    effects = declare(idempotency_expires_after=30 * DAY)
    event = {"order": {"id": 1}}
    first = engine.complete("checkout", event)
    for purged in (False, True):
        clock.advance(3 * DAY)
        if purged:
            assert purge.work()
        assert (send().gone, durable_admin.start("checkout", event).id) == (True, first.id)
        reply = Api(name=f"key-{purged}").post("/functions/checkout/executions", {"input": event})
        assert (reply.status_code, reply.data["id"], reply.data["status"]) == (200, str(first.id), "SUCCEEDED")
        reply = lambda_client().invoke(FunctionName="checkout:$LATEST", Payload=json.dumps(event))
        assert ("FunctionError" in reply, json.load(reply["Payload"])["resultGone"]) == (False, True)
    assert (len(effects), IdempotencyKey.objects.get().key) == (1, "")
    clock.advance(25 * DAY)
    assert send().created


def test_events_that_lack_a_compound_key_are_errors_and_not_duplicates(declare):
    declare("[user, order]")
    for event in ({"a": 1}, {"b": 2}, {"user": 1, "order": ""}):
        with pytest.raises(Invalid, match=r"'\[user, order\]'"):
            durable_admin.start("checkout", event)
    assert (Execution.objects.count(), IdempotencyKey.objects.count()) == (0, 0)


def test_zero_and_false_are_keys_and_json_spelling_does_not_matter(declare):
    declare("order")
    texts = ["0", "false", '"0"', '{"a":1,"b":2.50}', '{ "b": 2.5,\r\n "a": 1 }', "0.0"]
    assert [actions.start(ADMIN, "checkout", f'{{"order": {text}}}').created for text in texts] == [True] * 4 + [
        False
    ] * 2


def test_keys_are_scoped_per_function_and_shared_by_its_versions(engine, declare):
    declare(version=1)
    declare(name="refund")
    assert send().created
    declare(version=2)
    assert not send().created
    assert actions.start(ADMIN, "refund", '{"order": {"id": 1}}').created


def test_a_key_never_expires_while_its_execution_runs_and_then_lasts_its_retention(engine, declare):
    declare()
    send(wait=100 * DAY)
    engine.advance(101 * DAY)
    assert not purge.work()
    assert not send().created
    engine.advance(DAY + 60)
    assert send().created


def test_a_duplicate_of_a_failed_execution_gets_it_and_a_retry_calls_the_expiry_off(engine, declare):
    declare()
    failed = engine.complete("checkout", {"order": {"id": 1}, "parts": 0})
    duplicate = send()
    assert (duplicate.execution.id, duplicate.execution.status) == (failed.id, "FAILED")
    actions.retry(ADMIN, failed.id)
    clock.advance(10 * DAY)
    assert send().execution.id == failed.id


def test_a_hold_suspends_the_keys_expiry_too(engine, declare):
    declare()
    held = engine.complete("checkout", {"order": {"id": 1}})
    actions.set_hold(ADMIN, held.id, True)
    clock.advance(10 * DAY)
    assert send().execution.id == held.id
    actions.set_hold(ADMIN, held.id, False)
    assert send().created


@pytest.mark.parametrize("first_to_come", [purge.work, lambda: send().created, lambda: None])
@pytest.mark.parametrize("lifetime", [None, 5 * DAY])
def test_a_key_gets_its_expiry_even_if_after_end_never_ran(engine, declare, monkeypatch, first_to_come, lifetime):
    declare(idempotency_expires_after=lifetime)
    with monkeypatch.context() as crash:
        crash.setattr(after_end, "on_commit", lambda execution: None)
        first = send().execution
        engine.invoke(engine.claim())
    assert IdempotencyKey.objects.get().expires_at is None
    clock.advance(6 * DAY)
    first_to_come()
    engine.settle()
    while purge.work():
        pass
    assert not IdempotencyKey.objects.filter(execution_id=first.id).exists()


def test_deleting_an_execution_leaves_its_key_until_it_would_have_expired(engine, declare):
    declare()
    actions.delete(ADMIN, engine.complete("checkout", {"order": {"id": 1}}).id)
    assert send().gone
    clock.advance(2 * DAY + 1)
    assert send().created
