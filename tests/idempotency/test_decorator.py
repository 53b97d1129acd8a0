import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from types import MappingProxyType
from uuid import UUID

import pytest
from aws_durable_execution_sdk_python import durable_step
from celery import Celery
from django.contrib.auth.models import Group

from durable_admin import idempotent
from executions.database import clock
from executions.idempotency.claims import Claim
from executions.idempotency.errors import KeyInProgress, MissingKey, PayloadMismatch
from executions.models import IdempotencyKey
from tests.support.threads import in_thread

pytestmark = pytest.mark.usefixtures("engine")
both_modes = pytest.mark.parametrize("atomic", [False, True], ids=["plain", "atomic"])
DAY = 86400


def counting(key="id", **options):
    """A guarded function that returns how many times it has run, and the list of its events."""
    seen = []

    @idempotent(key=key, scope="counting", **options)
    def handle(message):
        seen.append(message)
        return len(seen)

    return handle, seen


@both_modes
def test_a_duplicate_gets_the_first_result_whatever_else_differs(atomic):
    handle, _ = counting(atomic=atomic)
    assert [handle({"id": "a", "delivery": 1}), handle({"delivery": 2, "id": "a"}), handle({"id": "b"})] == [1, 1, 2]
    assert dict(IdempotencyKey.objects.values_list("key", "duplicates")) == {"a": 1, "b": 0}


@both_modes
def test_two_overlapping_calls_of_a_function_that_returns_zero_have_one_effect(atomic, monkeypatch):
    effects, working, second_has_looked = [], threading.Event(), threading.Event()

    @idempotent(key="id", atomic=atomic, scope="handle")
    def handle(message):
        effects.append(message)
        working.set()
        assert second_has_looked.wait(60)
        return 0

    first = in_thread(handle, {"id": 1})
    assert working.wait(60)
    name = "look" if atomic else "attempt"
    looking = getattr(Claim, name)
    monkeypatch.setattr(Claim, name, lambda *args, **kwargs: (looking(*args, **kwargs), second_has_looked.set())[0])
    second = in_thread(handle, {"id": 1})
    assert [first.result(60), second.result(60)] == [0, 0]
    assert len(effects) == 1


@both_modes
@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_an_exception_frees_the_key(atomic, failure):
    failures = [failure]

    @idempotent(key="id", atomic=atomic, scope="handle")
    def handle(message):
        if failures:
            raise failures.pop()
        return "done"

    with pytest.raises(failure):
        handle({"id": 1})
    assert not IdempotencyKey.objects.exists()
    assert handle({"id": 1}) == "done"


def test_a_key_never_expires_during_its_work_and_lasts_14_days_from_the_end():
    runs = []

    @idempotent(key="id", wait=0, scope="handle")
    def handle(message):
        runs.append(message)
        if len(runs) == 1:
            clock.advance(100 * DAY)
            assert isinstance(in_thread(handle, message).exception(60), KeyInProgress)
        return len(runs)

    assert handle({"id": 1}) == 1
    clock.advance(14 * DAY - 600)
    assert handle({"id": 1}) == 1
    clock.advance(601)
    assert handle({"id": 1}) == 2


@both_modes
def test_expires_after_sets_the_lifetime(atomic):
    handle, _ = counting(expires_after=timedelta(hours=1), atomic=atomic)
    handle({"id": 1})
    clock.advance(3601)
    assert [handle({"id": 1}), handle({"id": 1})] == [2, 2]


@both_modes
def test_validate_names_the_field_that_differs(atomic):
    handle, seen = counting(validate=["amount", "to"], atomic=atomic)
    handle({"id": 1, "amount": 5, "to": {"bank": 1, "account": 2}})
    assert handle({"id": 1, "amount": 5.0, "to": {"account": 2, "bank": 1}, "delivery": 2}) == 1
    with pytest.raises(PayloadMismatch, match=r"another value for 'amount'\.$"):
        handle({"id": 1, "amount": 6, "to": {"bank": 1, "account": 2}})
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("key", "event"),
    [
        *(("id", event) for event in ({}, {"id": None}, {"id": ""}, {"id": " "}, {"id": []}, {"id": {}}, "text", None)),
        ("id", {"id": float("nan")}),
        ("id", {"id": object()}),
        ("[user, order]", {"other": 1}),
        ("[user, order]", {"user": 1}),
        ("{u: user, o: order}", {"user": 1, "order": ""}),
        ("join('-', [user, order])", {"user": "a", "order": ""}),
        ("join('-', [to_string(user), to_string(order)])", {"user": 1}),
        ("from_json(body).id", {"body": "not JSON"}),
    ],
)
def test_an_event_without_a_whole_key_is_an_error_that_names_the_expression(key, event):
    handle, seen = counting(key)
    with pytest.raises(MissingKey) as raised:
        handle(event)
    assert repr(key) in str(raised.value)
    assert not seen
    assert not IdempotencyKey.objects.exists()


def test_different_values_are_different_keys():
    handle, _ = counting()
    values = [0, False, "0", 1, True, "a", "A", "a ", ["a", "b"], ["b", "a"], 2**63, 2**63 + 1, "\x00", "\ud800"]
    values += ["x" * 5000 + "1", "x" * 5000 + "2"]
    for _ in range(2):
        assert [handle({"id": value}) for value in values] == list(range(1, len(values) + 1))


def test_key_order_and_whitespace_in_json_do_not_matter():
    handle, _ = counting("from_json(body)")
    assert handle({"body": '{"a": 1, "b": 2}'}) == handle({"body": b'{\r\n"b":2,"a":1.0}'}) == 1


def test_objects_give_the_same_key_as_their_json():
    @dataclass
    class Message:
        id: UUID

    handle, _ = counting()
    assert handle(Message(UUID(int=7))) == handle({"id": str(UUID(int=7))}) == 1
    assert handle(Group(id=5)) == handle(MappingProxyType({"id": 5})) == 2


def test_keys_are_scoped_per_function():
    @idempotent(key="id")
    def charge(message):
        return "charged"

    @idempotent(key="id")
    def ship(message):
        return "shipped"

    @idempotent(key="id", scope=f"{__name__}.{ship.__qualname__}")
    def renamed(message):
        return "again"

    assert [work({"id": 1}) for work in (charge, ship, renamed)] == ["charged", "shipped", "shipped"]


def test_it_finds_the_event_on_methods_and_among_keywords():
    class Consumer:
        @idempotent(key="id", scope="handle")
        def handle(self, message, delivery=1):
            return delivery

        @classmethod
        @idempotent(key="@", argument="order_id", scope="ship")
        def ship(cls, carrier, order_id):
            return carrier

    assert Consumer().handle({"id": 1}) == Consumer().handle(delivery=2, message={"id": 1}) == 1
    assert Consumer.ship("post", 7) == Consumer.ship("courier", order_id=7) == "post"


def test_it_guards_bound_and_unbound_celery_tasks():
    app, effects = Celery(set_as_current=False, broker="memory://", fixups=[]), []

    @app.task(shared=False)
    @idempotent(key="id", scope="unbound")
    def unbound(message):
        effects.append("unbound")
        return len(effects)

    @app.task(bind=True, max_retries=1, shared=False)
    @idempotent(key="id", scope="bound")
    def bound(task, message):
        if not task.request.retries:
            raise task.retry(countdown=0)
        effects.append("bound")
        return len(effects)

    assert [task.apply([{"id": 1}]).get() for task in (unbound, bound, unbound, bound)] == [1, 2, 1, 2]
    with pytest.raises(TypeError, match=r"beneath @app\.task"):
        idempotent(key="id")(unbound)


@both_modes
def test_it_guards_steps_across_executions(engine, atomic):
    handle, seen = counting(atomic=atomic)

    @durable_step
    @idempotent(key="id", atomic=atomic, scope="charge")
    def charge(step, order):
        seen.append(order)
        return ("charged", len(seen))

    @engine.function
    def checkout(event, context):
        return [context.step(lambda: handle(event)), context.step(charge(event))]

    first, second = (engine.complete("checkout", {"id": 1}) for _ in range(2))
    assert first.result == second.result == [1, ["charged", 2]]
    assert first.operation("charge")


def test_it_guards_coroutines():
    effects = []

    @idempotent(key="id", scope="handle")
    async def handle(message):
        effects.append(message)
        await asyncio.sleep(0.05 if len(effects) > 1 else 600)
        return {"n": len(effects)}

    async def main():
        cancelled = asyncio.create_task(handle({"id": 1}))
        while not effects:
            await asyncio.sleep(0.01)
        cancelled.cancel()
        return await asyncio.gather(*(handle({"id": 1}) for _ in range(5)))

    with ThreadPoolExecutor(1) as pool:  # another test's browser may be running a loop on this thread
        assert pool.submit(asyncio.run, main()).result(60) == [{"n": 2}] * 5


def test_a_call_that_would_wait_for_itself_is_an_error():
    @idempotent(key="id")
    def handle(message):
        return handle(message)

    with pytest.raises(KeyInProgress, match="called itself"):
        handle({"id": 1})
    assert not IdempotencyKey.objects.exists()


def generator(message):
    yield message


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: idempotent(print), "needs a key"),
        (lambda: idempotent(key="a..b"), "not a JMESPath"),
        (lambda: idempotent(key=""), "not a JMESPath"),
        (lambda: idempotent(key="id", validate=[5]), "not a JMESPath"),
        (lambda: idempotent(key="id", expires_after=0), "expires_after must be"),
        (lambda: idempotent(key="id", expires_after="1h"), "expires_after must be"),
        (lambda: idempotent(key="id", atomic=True, wait=5), "no effect"),
        (lambda: idempotent(key="id", argument="nope")(counting), "no argument named 'nope'"),
        (lambda: idempotent(key="id")(generator), "generator"),
        (lambda: idempotent(key="id")(lambda message: 1), "keys would mix"),
        (lambda: idempotent(key="id")(durable_step(counting)), "beneath decorators such as @durable_step"),
        (lambda: idempotent(key="id", atomic=True)(asyncio.sleep), "async"),
    ],
)
def test_a_wrong_declaration_fails_at_import(declare, message):
    with pytest.raises((TypeError, ValueError), match=message):
        declare()
