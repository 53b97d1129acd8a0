"""Work stays in proportion at the limits: counted in queries and pages read, never timed."""

import tracemalloc
from itertools import count

import pytest
from django.db import connection

from executions import limits
from executions.database import clock, sql
from executions.engine import due, store
from executions.engine.checkpoints.invocation import Invocation, Report
from executions.engine.checkpoints.updates import Update
from executions.engine.retrying.retry import Request
from executions.models import Execution, Operation
from executions.services import actions
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN, Run


@pytest.fixture
def broken(engine):
    broken = {True}

    @engine.function
    def chain(left, context):
        if left:
            return context.invoke("chain", left - 1)
        context.wait(100)
        return context.step(lambda: 1 / (not broken), config=NO_RETRY)

    return broken


def queries_of(action):
    """Those that go through Django, which on SQLite is all of them."""
    counter = count()

    def counting(execute, *arguments):
        next(counter)
        return execute(*arguments)

    with connection.execute_wrapper(counting):
        action()
    return next(counter)


def test_stopping_retrying_and_ending_a_chain_take_queries_in_proportion_to_its_length(engine, broken):
    def costs(length):
        run = engine.start("chain", length)
        return [
            queries_of(lambda: actions.stop(ADMIN, run.id, children=True)),
            queries_of(lambda: actions.retry(ADMIN, run.id)),
            queries_of(lambda: engine.run(run.id)),
        ]

    for short, long in zip(costs(5), costs(20), strict=True):
        assert long <= 4 * short
    assert not Execution.objects.filter(purge_at=None)


def test_an_invoke_past_the_depth_limit_fails_and_names_it(engine, broken, monkeypatch):
    monkeypatch.setattr(limits, "INVOKE_DEPTH", 3)
    broken.clear()
    assert engine.complete("chain", 3).result == 1
    assert "nested at most 3 deep" in engine.complete("chain", 4).error["ErrorMessage"]


@pytest.mark.slow
def test_the_deepest_chain_can_be_stopped_and_retried(engine, broken):
    run = engine.start("chain", limits.INVOKE_DEPTH)
    actions.stop(ADMIN, run.id, children=True)
    assert len(actions.preview_retry(ADMIN, run.id).descendants()) == limits.INVOKE_DEPTH
    broken.clear()
    engine.retry(run)
    assert run.result == 1
    assert Execution.objects.filter(retries=1, status="SUCCEEDED").count() == limits.INVOKE_DEPTH + 1


def test_a_turn_of_the_scheduler_ends_when_its_time_is_up(engine, broken, monkeypatch):
    for _ in range(3):
        engine.start("chain", 0)
    clock.advance(101)
    monkeypatch.setattr(due, "TURN_SECONDS", 0)
    assert [due.run_due() for _ in range(4)] == [1, 1, 1, 0]


def record(engine, updates):
    """A stopped execution with these updates, written without a handler."""
    engine.function(lambda event, context: None, name="large")
    run = Run.start("large")
    invocation = Invocation(engine.claim())
    for first in range(0, len(updates), 2000):
        invocation.checkpoint(Report(updates[first : first + 2000]))
    actions.stop(ADMIN, run.id)
    Execution.objects.update(token=None, lease_until=None, outlived=False)
    return run


def steps(number, payload="1"):
    return [Update(f"s{n}", "STEP", "SUCCEED", payload=payload, path=f"/{n + 1}") for n in range(number)]


def test_a_preview_loads_no_results_and_a_retry_keeps_them(engine):
    run = record(engine, steps(20, "1" * 500_000))
    tracemalloc.start()
    plan = actions.preview_retry(ADMIN, run.id)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(plan.kept), peak < 500_000) == (20, True)
    actions.retry(ADMIN, run.id)
    assert {len(operation.result) for operation in run.operations} == {500_000}


@pytest.mark.slow
def test_an_execution_at_the_operations_limit_can_be_re_run_from_its_start(engine):
    run = record(engine, steps(limits.OPERATIONS))
    actions.retry(ADMIN, run.id, request=Request(from_operation="s0"))
    assert run.operations == []
    Invocation(engine.claim()).checkpoint(Report(steps(3)))
    assert len(run.operations) == 3


@pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's planner")
def test_loading_for_replay_looks_up_each_parent_once_under_the_generic_plan(engine):
    size, updates = 500, []
    for n in range(size):
        updates.append(Update(f"c{n}", "CONTEXT", "START"))
        updates.append(Update(f"s{n}", "STEP", "SUCCEED", parent_id=f"c{n}"))
        updates.append(Update(f"c{n}", "CONTEXT", "SUCCEED"))
    run, table = record(engine, updates), Operation._meta.db_table
    assert len(store.operations(run.row, store.REPLAYED)) == size
    with sql.atomic(), connection.cursor() as cursor:
        # As in a table of mostly short executions.
        cursor.execute(f"ALTER TABLE {table} ALTER execution_id SET (n_distinct = -1); ANALYZE {table}")
        cursor.execute("SET LOCAL plan_cache_mode = force_generic_plan")
        cursor.execute(f"PREPARE replayed AS SELECT id FROM {table} t WHERE execution_id = $1 AND ({store.REPLAYED})")
        cursor.execute(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) EXECUTE replayed('{run.id}')")
        plan = cursor.fetchone()[0][0]["Plan"]
        cursor.execute(f"DEALLOCATE replayed; ALTER TABLE {table} ALTER execution_id RESET (n_distinct)")
    assert plan["Shared Hit Blocks"] + plan.get("Rows Removed by Join Filter", 0) < 10 * size
