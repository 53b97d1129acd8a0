"""Checkpoints that reach the worker at the same time are committed together, and stay independent."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from django.db import IntegrityError, OperationalError, connection

from executions.database import clock, sql
from executions.database.outages import OUTAGE
from executions.engine import due, leases, store
from executions.engine.checkpoints.invocation import Invocation, Report
from executions.engine.checkpoints.updates import Update
from executions.errors import StaleToken
from executions.models import Event, Execution
from executions.worker import write_server
from tests.support.runs import Run
from tests.support.waiting import eventually

ONE_STEP = ["ExecutionStarted", "StepStarted", "StepSucceeded"]


class Writers:
    def __init__(self, engine, sandbox, pool, monkeypatch):
        self.engine, self.sandbox, self.pool = engine, sandbox, pool
        self.groups, self.after_commit = [], lambda: None
        engine.function(lambda event, context: None, name="flow")
        write_all = sandbox.server.writes._commits._write_all

        def observed(writes):
            self.groups.append(len(writes))
            written = write_all(writes)
            self.after_commit()
            return written

        monkeypatch.setattr(sandbox.server.writes._commits, "_write_all", observed)

    def invocations(self, count):
        return [Run.start("flow") and Invocation(self.engine.claim()) for _ in range(count)]

    def step(self, invocation, result="1", name="a"):
        report = Report([Update(name, "STEP", "START"), Update(name, "STEP", "SUCCEED", payload=result)])
        return self.pool.submit(self.sandbox.database.retry_on_outage, lambda: invocation.checkpoint(report))

    @contextmanager
    def gathering(self, count):
        """As if the worker expected company until this many writes had come."""
        writes = self.sandbox.server.writes
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(write_server, "_PAUSES", 10**6)
            patch.setattr(writes, "_expects_company", lambda: True)
            yield
            eventually(lambda: len(writes._waiting) == count)
            assert self.sandbox.client.waiting()


@pytest.fixture
def writers(engine, sandbox, monkeypatch):
    with ThreadPoolExecutor(8) as pool:
        yield Writers(engine, sandbox, pool, monkeypatch)


def test_each_write_of_a_group_changes_only_its_own_rows_and_columns(writers):
    first, second, third = invocations = writers.invocations(3)
    second.set_progress('"half"')
    Execution.objects.filter(id=first.execution.id).update(progress='"kept"')
    results = ['"\\u0000 \uffff \\" é"', f'"{"x" * 500}"', "3"]
    with writers.gathering(3):
        done = [writers.step(invocation, result) for invocation, result in zip(invocations, results, strict=True)]
    assert [future.result()[0].status for future in done] == ["SUCCEEDED"] * 3
    assert writers.groups == [3]
    runs = [Run(invocation.execution.id) for invocation in invocations]
    assert [run.operations[0].result for run in runs] == results
    assert [run.row.progress for run in runs] == ['"kept"', '"half"', None]
    assert runs[2].row.revision == third.execution.revision
    eventually(lambda: not writers.sandbox.client.waiting())


@pytest.mark.parametrize(("answered", "pauses"), [(write_server._SEVERAL, 0), (write_server._SEVERAL + 1, 3)])
def test_a_write_waits_a_moment_for_company_only_if_several_others_were_just_answered(
    writers, monkeypatch, answered, pauses
):
    invocations, slept = writers.invocations(answered), []
    monkeypatch.setattr(write_server, "_JUST_ANSWERED_SECONDS", 3600)
    with writers.gathering(answered):
        done = [writers.step(invocation) for invocation in invocations]
    assert all(future.result() for future in done)
    monkeypatch.setattr(write_server, "time", SimpleNamespace(monotonic=time.monotonic, sleep=slept.append))
    assert writers.step(invocations[0], name="b").result()
    assert (writers.groups, len(slept)) == ([answered, 1], pauses)


def test_several_large_results_in_one_write_are_each_stored_exactly_and_once(writers):
    (invocation,) = writers.invocations(1)
    first, second = ('\0 \uffff \ud800 é \\ " %s $1' + letter * 40_000 for letter in "ab")
    results = {"small": "1", "first": first, "second": second, "again": first}
    updates = [
        update
        for name, result in results.items()
        for update in (Update(name, "STEP", "START"), Update(name, "STEP", "SUCCEED", payload=result))
    ]
    writers.sandbox.database.call(lambda: invocation.checkpoint(Report(updates)))
    assert {row.id: row.result for row in Run(invocation.execution.id).operations} == results
    events = Event.objects.filter(type="StepSucceeded").order_by("number")
    assert list(events.values_list("payload_event", flat=True)) == [None, None, None, events[1].number]


def test_a_bad_write_fails_alone(writers):
    good, bad = writers.invocations(2)
    Event.objects.create(execution_id=bad.execution.id, number=2, type="InTheWay", at=clock.now())
    with writers.gathering(2):
        succeeds, fails = writers.step(good), writers.step(bad)
    succeeds.result()
    with pytest.raises(IntegrityError):
        fails.result()
    assert Run(good.execution.id).history == ONE_STEP
    assert Run(bad.execution.id).operations == []


def test_a_group_whose_commit_is_in_doubt_is_not_applied_twice(writers):
    def lose_the_reply():
        writers.after_commit = lambda: None
        raise OperationalError("connection lost")

    invocations, writers.after_commit = writers.invocations(2), lose_the_reply
    with writers.gathering(2):
        done = [writers.step(invocation) for invocation in invocations]
    assert [future.result()[0].attempt for future in done] == [1, 1]
    assert [Run(invocation.execution.id).history for invocation in invocations] == [ONE_STEP] * 2


def test_a_fenced_write_does_not_ride_along_with_its_successors(writers, engine):
    (old,) = writers.invocations(1)
    for period in (leases.LEASE, leases.GRACE):
        clock.advance(period.total_seconds() + 0.1)
        due.run_due()
    new = Invocation(engine.claim())
    with writers.gathering(2):
        fenced, current = writers.step(old, name="old"), writers.step(new, name="new")
    current.result()
    with pytest.raises(StaleToken):
        fenced.result()
    assert [operation.id for operation in Run(new.execution.id).operations] == ["new"]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite locks no rows")
def test_a_locked_execution_holds_up_no_other_and_its_locker_can_lock_the_rest(writers):
    free, locked = writers.invocations(2)
    with store.locked(locked.execution.id):
        with writers.gathering(2):
            goes_on, waits = writers.step(free), writers.step(locked)
        goes_on.result()
        store.execution(free.execution.id, lock=True)
        assert not waits.done()
    waits.result()
    assert Run(locked.execution.id).history == ONE_STEP


@pytest.mark.parametrize("fate", ["frozen", "killed"])
def test_a_sandbox_that_stops_in_a_transaction_loses_its_lock_and_its_writes(writers, sandbox, monkeypatch, fate):
    (invocation,) = writers.invocations(1)
    monkeypatch.setattr(sql, "FROZEN_AFTER_SECONDS", 1 if fate == "frozen" else 600)
    rows, has_lock, thawed = Execution.objects.filter(id=invocation.execution.id), threading.Event(), threading.Event()

    def stall():
        with sql.atomic():
            try:
                rows.update(crashes=7)
            finally:
                has_lock.set()
            thawed.wait(60)

    stalled = writers.pool.submit(sandbox.database.call, stall)
    has_lock.wait(60)
    if fate == "killed":
        sandbox.client.close()
    rows.update(interruptions=1)
    thawed.set()
    with pytest.raises(OUTAGE):
        stalled.result()
    assert rows.values_list("crashes", "interruptions").get() == (0, 1)
