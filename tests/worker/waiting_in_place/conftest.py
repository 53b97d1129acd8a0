import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from executions.database.connections import EngineConnections
from executions.engine import hints, leases
from executions.engine.leases import Wanted
from executions.handlers.sdk import in_place
from executions.worker import invoke, waiters
from tests.support.waiting import eventually


class ThreadWorker:
    """A worker whose invocations run on threads of the test's process, and may wait in place."""

    def __init__(self, engine, concurrency, sandboxes):
        self.id, self._engine = f"test:{secrets.token_hex(8)}", engine
        self.draining, self._work = threading.Event(), threading.Event()
        self._database = EngineConnections(2)
        self.waiters = waiters.Waiters(self.id, self._database.call, concurrency, sandboxes, self.draining)
        self.waiters.start()
        hints.route_to(lambda *_: self._work.set())
        self._pool = ThreadPoolExecutor()
        self._threads = [self._pool.submit(self._run) for _ in range(concurrency)]

    def _claim(self):
        functions = self._engine.functions.items()
        return leases.claim(self.id, [Wanted(*version_id, each.spec.max_concurrency) for version_id, each in functions])

    def _run(self):
        while not self.draining.is_set():
            self._work.clear()
            if claimed := self._database.retry_on_outage(self._claim):
                handler = self._engine.functions[claimed.function, claimed.version].handler
                invoke.run(claimed, handler, self._database, self.draining.is_set)
            else:
                self._work.wait(0.05)
        connections.close_all()

    def stop(self):
        self.draining.set()
        for thread in self._threads:
            thread.result(60)
        self._pool.shutdown()
        self.waiters.close()
        self._database.close()


@pytest.fixture
def worker(engine, monkeypatch):
    """Starts one. Its waiters stay for longer than any test lasts, so only what the test does can move them."""
    monkeypatch.setattr(in_place, "SECONDS_PER_OPERATION", 400)
    monkeypatch.setattr(in_place, "LONGEST_SECONDS", 400)
    monkeypatch.setattr(in_place, "SHARE_OF_TIMEOUT", 0.5)
    started = []

    def start(concurrency=2, sandboxes=lambda: 100):
        started.append(ThreadWorker(engine, concurrency, sandboxes))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def no_polling(monkeypatch):
    """Only a nudge reaches a waiter."""
    monkeypatch.setattr(waiters, "POLL_SECONDS", 400)


@pytest.fixture
def costly(monkeypatch):
    """Every execution waits in place from its first wait."""
    monkeypatch.setattr(in_place, "REPLAYS", 0)
    monkeypatch.setattr(in_place, "OPERATIONS", 0)


def waiting_in_place(run):
    """Its row, once that says what it waits for."""
    return eventually(lambda: (row := run.row).token and row.waiting_for and row, what="it to wait in place")


def suspended(run):
    return eventually(lambda: not (row := run.row).token and row.waiting_for and row, what="it to suspend")
