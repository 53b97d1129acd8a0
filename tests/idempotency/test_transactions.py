import threading

import pytest
from django.contrib.auth.models import Group
from django.db import connection, transaction

from durable_admin import idempotent
from executions.idempotency.errors import KeyInProgress
from executions.models import IdempotencyKey
from tests.support.threads import in_thread

pytestmark = pytest.mark.usefixtures("engine")


def test_atomic_rolls_the_writes_back_with_the_key():
    @idempotent(key="name", atomic=True)
    def create(message):
        Group.objects.create(name=message["name"])
        return 1 / message["parts"]

    with pytest.raises(ZeroDivisionError):
        create({"name": "a", "parts": 0})
    assert not Group.objects.exists()
    assert create({"name": "a", "parts": 1}) == create({"name": "a", "parts": 2}) == 1
    assert Group.objects.count() == 1


@pytest.mark.parametrize("atomic", [False, True])
def test_a_callers_rollback_takes_the_key_with_the_writes(atomic):
    @idempotent(key="@", atomic=atomic)
    def create(name):
        return Group.objects.create(name=name).name

    with transaction.atomic():
        assert create("a") == create("a") == "a"
        transaction.set_rollback(True)
    assert not IdempotencyKey.objects.exists()
    with transaction.atomic():
        create("a")
        create("a")
    assert (Group.objects.count(), IdempotencyKey.objects.get().duplicates) == (1, 1)


def test_a_duplicate_waits_for_a_first_call_that_is_in_its_callers_transaction():
    effects = []

    @idempotent(key="@", wait=0.3, scope="handle")
    def handle(name):
        effects.append(name)
        return len(effects)

    with transaction.atomic():
        handle("a")
        assert isinstance(in_thread(handle, "a").exception(60), KeyInProgress)
    assert in_thread(handle, "a").result(60) == 1


def test_a_duplicate_in_a_transaction_does_not_keep_the_first_call_from_finishing():
    working, go_on = threading.Event(), threading.Event()

    @idempotent(key="@", wait=0.2 if connection.vendor == "postgresql" else None, scope="handle")
    def handle(name):
        working.set()
        return go_on.wait(60)

    first = in_thread(handle, "a")
    assert working.wait(60)
    with pytest.raises(KeyInProgress, match="a transaction is open"), transaction.atomic():
        handle("a")
    go_on.set()
    assert first.result(60) is True


def test_the_function_may_close_the_threads_connection():
    @idempotent(key="@", wait=0)
    def handle(name):
        connection.close()
        return type(in_thread(handle, name).exception(60)).__name__

    assert handle("a") == "KeyInProgress"
