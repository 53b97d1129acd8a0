"""Which thread claims when a hint comes."""

import threading
from types import SimpleNamespace

import pytest
from django.db import connection

from executions.engine import leases
from executions.worker.claimer import Claimer
from tests.support.waiting import eventually

FREE, LIMITED = ("free", "1"), ("limited", "1")
on_postgres = pytest.mark.skipif(connection.vendor != "postgresql", reason="on SQLite any claim may wait for the lock")


@pytest.fixture
def worker(engine, monkeypatch):
    def claim_many(name, wanted):
        worker.claimed_on.append(threading.current_thread())
        worker.during_claim()
        return []

    functions = {
        version_id: SimpleNamespace(spec=SimpleNamespace(max_concurrency=most))
        for version_id, most in ((FREE, None), (LIMITED, 2))
    }
    worker = SimpleNamespace(claimed_on=[], during_claim=lambda: None, draining=threading.Event())
    pool = SimpleNamespace(room=lambda version_ids: dict.fromkeys(version_ids, 1))
    worker.claimer = Claimer("worker", functions, pool, worker.draining)
    monkeypatch.setattr(leases, "claim_many", claim_many)
    worker.claimer.thread.start()
    yield worker
    worker.draining.set()
    worker.claimer.note_room()
    worker.claimer.thread.join(60)
    worker.claimer._database.close()


@on_postgres
def test_a_claim_that_waits_for_no_row_is_made_at_once(worker):
    worker.claimer.look_now(FREE)
    assert worker.claimed_on == [threading.current_thread()]


def test_a_claim_that_may_wait_for_a_lock_does_not_hold_up_hints(worker):
    worker.claimer.look_now(LIMITED)
    assert eventually(lambda: worker.claimed_on) == [worker.claimer.thread]


@on_postgres
def test_a_draining_worker_waits_for_a_claim_that_is_under_way_and_makes_no_other(worker):
    def drain():
        worker.draining.set()
        worker.claimer.note_room()
        worker.claimer.thread.join(0.2)
        outlived_the_wait.append(worker.claimer.thread.is_alive())

    outlived_the_wait, worker.during_claim = [], drain
    worker.claimer.look_now(FREE)
    worker.claimer.look_now(FREE)
    assert (outlived_the_wait, len(worker.claimed_on)) == ([True], 1)
