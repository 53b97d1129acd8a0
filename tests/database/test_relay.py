"""The engine's statements mean the same through the worker as on a connection of their own."""

from contextlib import suppress

import pytest
from django.db import IntegrityError, OperationalError, connection, transaction

from executions.database import relay, sql
from executions.database.outages import is_busy
from executions.idempotency import holders
from executions.models import Execution, Function
from tests.support.runs import Run
from tests.support.waiting import eventually

on_postgres = pytest.mark.skipif(connection.vendor != "postgresql", reason="about PostgreSQL's locks")


def test_an_execution_runs_through_it(engine, sandbox):
    large = "é" * 200_000
    engine.function(lambda event, context: context.step(lambda: large), name="child")

    @engine.function
    def parent(event, context):
        context.wait(5)
        return context.invoke("child", {}) == large

    assert engine.complete("parent").result is True


def test_transactions_savepoints_and_errors(engine, sandbox):
    engine.function(lambda event, context: None, name="flow")
    rows, committed = Execution.objects.filter(id=Run.start("flow").id), []

    def change():
        with sql.atomic():
            assert rows.update(crashes=1) == 1
            transaction.on_commit(lambda: committed.append(rows.get().crashes))
            with suppress(IntegrityError), sql.atomic():
                rows.update(crashes=2)
                Function.objects.get().save(force_insert=True)
        with suppress(KeyError), sql.atomic():
            rows.update(crashes=3)
            raise KeyError
        return [row.crashes for row in rows.iterator()]

    assert sandbox.database.call(change) == committed == [rows.get().crashes] == [1]


@on_postgres
def test_a_wait_for_a_lock_gives_the_connection_up_and_counts_as_busy(engine, sandbox):
    engine.function(lambda event, context: None, name="flow")
    rows = Execution.objects.filter(id=Run.start("flow").id)
    with transaction.atomic():
        rows.update(crashes=1)
        with pytest.raises(OperationalError) as raised:
            sandbox.database.call(lambda: rows.update(crashes=2))
    assert is_busy(raised.value)


@on_postgres
def test_the_worker_holds_an_idempotency_keys_lock_until_the_sandbox_dies(sandbox):
    holder, channel = holders.new(), relay.open_channel()
    channel.ask("lock", holder)
    assert holders.is_present(holder)
    sandbox.client.close()
    eventually(lambda: not holders.is_present(holder))
