"""A step that has used the ORM and then waits gives its connection to another, unless it could notice."""

import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from executions.database import relay
from executions.handlers import step_connections
from executions.models import Execution
from tests.support.product import ROOT
from tests.support.waiting import eventually

on_postgres = pytest.mark.skipif(connection.vendor != "postgresql", reason="about PostgreSQL's sessions")


@pytest.fixture
def in_step(sandbox, monkeypatch):
    """Runs a function as a step, on a thread of its own, in a sandbox that may hold one slot."""
    for name in ("__init__", "__getattr__", "callproc", "_execute_with_wrappers"):
        monkeypatch.setattr(CursorWrapper, name, getattr(CursorWrapper, name))
    with monkeypatch.context() as patch:
        patch.setattr(relay, "is_attached", lambda: True)
        step_connections.limit()

    def run(body):
        with step_connections.operation(is_step=True):
            return body()

    with ThreadPoolExecutor(8) as pool:
        yield lambda body: pool.submit(run, body)
    step_connections.limit()
    del BaseDatabaseWrapper.connection, CursorWrapper.close


def execute(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


def test_more_steps_than_slots_can_all_be_waiting_at_once(in_step):
    all_waiting = threading.Barrier(5, timeout=60)

    def step():
        with transaction.atomic():
            before = Execution.objects.count()
        execute("SELECT abs(-1)")
        all_waiting.wait()
        return before, Execution.objects.count()

    assert [future.result() for future in [in_step(step) for _ in range(5)]] == [(0, 0)] * 5


def in_a_transaction(wait):
    with transaction.atomic():
        Execution.objects.count()
        wait()


def with_a_cursor(wait):
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        wait()
        assert cursor.fetchone() == (1,)


def with_the_driver(wait):
    connection.ensure_connection()
    driver = connection.connection
    wait()
    driver.execute("SELECT 1")


def after(statement):
    return lambda wait: (execute(statement), wait())


@pytest.mark.parametrize(
    "hold",
    [
        in_a_transaction,
        with_a_cursor,
        with_the_driver,
        after("CREATE TEMPORARY TABLE mine (n integer)"),
        pytest.param(after("SET app.tenant = 7"), marks=on_postgres),
        pytest.param(after("SELECT set_config('app.tenant', '7', false)"), marks=on_postgres),
        pytest.param(after("SELECT pg_advisory_lock (7)"), marks=on_postgres),
        pytest.param(after("SELECT 1 INTO TEMP mine"), marks=on_postgres),
        pytest.param(after("SELECT 1; LISTEN news"), marks=on_postgres),
    ],
)
def test_a_connection_that_has_state_is_kept(in_step, hold):
    holders, go_on = [], threading.Event()

    def wait():
        holders.append(step_connections._thread.holder)
        go_on.wait(60)

    holding = in_step(lambda: hold(wait))
    (holder,) = eventually(lambda: holders)
    queued = in_step(Execution.objects.count)
    eventually(lambda: step_connections._slots._over_share)
    with holder.lock:
        holder.used_at = float("-inf")
        step_connections._close_if_unused(step_connections._slots, holder)
        assert holder.slot
        assert all(use.is_open for use in holder.uses.values())
    assert not queued.done()
    go_on.set()
    holding.result()
    assert queued.result() == 0


def test_the_driver_is_there_for_a_step_whose_connection_was_taken(in_step):
    def step():
        connection.ensure_connection()
        in_step(Execution.objects.count).result(60)
        return connection.connection.execute("SELECT 1").fetchone()

    assert in_step(step).result() == (1,)


def test_a_step_in_a_transaction_can_wait_for_a_thread_that_connects(in_step):
    def count_and_close():
        return Execution.objects.count(), connections.close_all()

    def step():
        with transaction.atomic(), ThreadPoolExecutor(1) as own:
            return own.submit(count_and_close).result(60)[0]

    assert in_step(step).result() == 0


def test_a_dead_sandboxs_slots_go_to_those_that_wait(sandbox):
    held = [relay.open_channel() for _ in range(2)]
    for slot in held:
        slot.ask("take slot")
    ours, theirs = socket.socketpair()
    with ours, ThreadPoolExecutor(1) as pool:
        sandbox.server.attach(theirs)
        relay.attach(ours)
        waiting = pool.submit(relay.ask_once, "take slot")
        eventually(lambda: held[0].ask("slot is wanted"))
        sandbox.client.close()
        waiting.result(60)


_COLLECTS_WHILE_READING_FRAMES = """
import gc, threading, django
django.setup()
from executions.handlers import step_connections

def hold():
    release.wait()

release, holder = threading.Event(), step_connections._Holder()
for number in range(200):
    threading.Thread(target=hold, daemon=True).start()
    gc.disable()
    cycle = [threading.local()]
    cycle.append(cycle)
    del cycle
    gc.set_threshold(gc.get_count()[0] + 1 + number % 8)
    gc.enable()
    assert holder.stack() and gc.isenabled()
"""


@pytest.mark.slow
def test_a_garbage_collection_cannot_freeze_the_look_at_a_threads_stack():
    subprocess.run([sys.executable, "-c", _COLLECTS_WHILE_READING_FRAMES], cwd=ROOT, check=True, timeout=120)
