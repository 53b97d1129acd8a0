"""The real Powertools package, on our table."""

import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import Duration
from aws_lambda_powertools.utilities.idempotency import IdempotencyConfig, idempotent, idempotent_function
from aws_lambda_powertools.utilities.idempotency.exceptions import (
    IdempotencyAlreadyInProgressError,
    IdempotencyValidationError,
)
from django.db import transaction

from durable_admin.powertools import DurableAdminPersistenceLayer
from executions.models import IdempotencyKey
from executions.services import idempotency_keys
from tests.support.runs import ADMIN
from tests.support.threads import in_thread

pytestmark = pytest.mark.usefixtures("engine")
CONTEXT = SimpleNamespace(get_remaining_time_in_millis=lambda: 600_000)
PAST = datetime(2020, 1, 1, tzinfo=UTC)


def guarded(work=lambda: None, **config):
    effects = []

    @idempotent(
        persistence_store=DurableAdminPersistenceLayer(), config=IdempotencyConfig(event_key_jmespath="id", **config)
    )
    def handler(event, context):
        effects.append(event)
        work()
        return {"n": len(effects)}

    return lambda **event: handler(event, CONTEXT)


@pytest.mark.parametrize("config", [{}, {"use_local_cache": True}, {"hash_function": "sha512"}])
def test_a_duplicate_gets_the_stored_response(config):
    handler = guarded(**config)
    assert [handler(id=1), handler(id=1, delivery=2), handler(id=2)] == [{"n": 1}, {"n": 1}, {"n": 2}]
    assert set(IdempotencyKey.objects.values_list("kind", flat=True)) == {"powertools"}


def test_an_exception_frees_the_key_and_so_does_expiry():
    divisors = [1, 1, 0]
    handler = guarded(lambda: 1 / divisors.pop())
    with pytest.raises(ZeroDivisionError):
        handler(id=1)
    assert handler(id=1) == handler(id=1) == {"n": 2}
    assert IdempotencyKey.objects.get().duplicates == 1
    IdempotencyKey.objects.update(expires_at=PAST)
    assert handler(id=1) == {"n": 3}


def test_payload_validation():
    handler = guarded(payload_validation_jmespath="amount")
    handler(id=1, amount=5)
    with pytest.raises(IdempotencyValidationError):
        handler(id=1, amount=6)


def test_of_concurrent_calls_one_runs_and_the_others_are_told_so():
    go_on, turned_away = threading.Event(), threading.Semaphore(0)
    handler = guarded(lambda: go_on.wait(60))
    calls = [in_thread(handler, id=1) for _ in range(8)]
    for call in calls:
        call.add_done_callback(lambda _: turned_away.release())
    assert all(turned_away.acquire(timeout=60) for _ in range(7))
    go_on.set()
    outcomes = [type(call.exception(60) or call.result()) for call in calls]
    assert (outcomes.count(dict), outcomes.count(IdempotencyAlreadyInProgressError)) == (1, 7)


def test_a_timed_out_invocation_gives_its_key_up():
    deaths = [SystemExit]

    def work():
        if deaths:
            raise deaths.pop()

    handler = guarded(work)
    with pytest.raises(SystemExit):
        handler(id=1)
    with pytest.raises(IdempotencyAlreadyInProgressError):
        handler(id=1)
    IdempotencyKey.objects.update(held_until=PAST)
    assert handler(id=1) == {"n": 2}


def test_an_erased_key_still_ends_duplicates():
    handler = guarded(payload_validation_jmespath="amount")
    handler(id=1, amount=5)
    idempotency_keys.erase_result(ADMIN, IdempotencyKey.objects.get().id)
    assert handler(id=1, amount=5) is None


def test_idempotent_function_in_a_callers_transaction():
    effects, config = [], IdempotencyConfig(lambda_context=CONTEXT)

    @idempotent_function(data_keyword_argument="order", persistence_store=DurableAdminPersistenceLayer(), config=config)
    def charge(order):
        effects.append(order)
        return len(effects)

    with transaction.atomic():
        assert charge(order={"id": 1}) == charge(order={"id": 1}) == 1
    assert charge(order={"id": 1}) == 1


def test_it_guards_a_durable_handler_that_suspends(engine):
    effects = []

    @durable_execution
    @idempotent(persistence_store=DurableAdminPersistenceLayer(), config=IdempotencyConfig(event_key_jmespath="id"))
    def handler(event, context):
        context.step(lambda _: effects.append(event))
        context.wait(Duration(5))
        return {"done": event["delivery"]}

    engine.register(handler, name="invoice")
    first, second = (engine.complete("invoice", {"id": 1, "delivery": n}) for n in (1, 2))
    assert (first.result, second.result, len(effects)) == ({"done": 1}, {"done": 1}, 1)
    assert IdempotencyKey.objects.get().execution_id == first.id
