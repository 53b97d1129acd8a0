"""What one turn of a loop costs the database does not depend on how many came before it."""

from contextlib import contextmanager

import pytest
from django.db import connection, transaction

from executions.database import sql
from executions.engine import after_end, nudges, store
from executions.engine.checkpoints import catching_up, remote_checkpoint
from executions.engine.checkpoints.invocation import Invocation, Report
from executions.engine.checkpoints.updates import Update
from executions.engine.ending import Outcome
from executions.models import Execution
from executions.services import actions
from tests.support.runs import ADMIN, Run

STEPS = 600
_ROWS_READ = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'executions_operation'"


@contextmanager
def no_scan():
    """Fails if the block passes over the recorded steps. SQLite takes several instructions for each row."""
    with transaction.atomic(), connection.cursor() as cursor:
        if sql.is_postgres():
            cursor.execute("ANALYZE executions_operation")
            cursor.execute("SET LOCAL enable_seqscan = off")  # the table is small
            ((before,),) = sql.run(_ROWS_READ)
            yield
            assert sql.run(_ROWS_READ)[0][0] - before < STEPS / 2
        else:
            hundreds = []
            connection.connection.set_progress_handler(lambda: hundreds.append(1), 100)
            try:
                yield
            finally:
                connection.connection.set_progress_handler(None, 0)
            assert len(hundreds) * 100 < STEPS * 5


@pytest.fixture
def long(engine):
    """An invocation of an execution that has recorded many steps."""
    engine.function(lambda event, context: event, name="flow")
    engine.function(lambda event, context: event, name="child")
    Run.start("flow")
    invocation = Invocation(engine.claim())
    invocation.checkpoint(Report([Update(f"step-{number}", "STEP", "SUCCEED") for number in range(STEPS)]))
    return invocation


def send_remotely(execution_id, *updates):
    execution = store.execution(execution_id)
    return remote_checkpoint.apply(execution, remote_checkpoint.token_for(execution), updates, digest="")[1]


def test_a_remote_context_ends_without_a_scan_and_abandons_what_is_open_in_it(long):
    starts = [
        Update("outer", "CONTEXT", "START"),
        Update("inner", "CONTEXT", "START", parent_id="outer"),
        Update("nap", "WAIT", "START", parent_id="inner", seconds=60),
        Update("beside", "WAIT", "START", seconds=60),
    ]
    send_remotely(long.execution.id, *starts)
    with no_scan():
        send_remotely(long.execution.id, Update("outer", "CONTEXT", "SUCCEED"))
    assert [row.id for row in Run(long.execution.id).operations if row.abandoned] == ["inner", "nap"]


def test_an_invocation_hears_of_an_answer_without_a_scan(long):
    long.checkpoint(Report([Update("asked", "CALLBACK", "START")]))
    actions.succeed_callback(ADMIN, Run(long.execution.id).callbacks[0], "yes")
    with no_scan():
        changed = catching_up.changed_operations(long.state, store.execution(long.execution.id))
    assert [(row.id, row.result) for row in changed] == [("asked", "yes")]


def test_an_invoke_starts_and_reports_without_a_lock(engine, long, monkeypatch):
    monkeypatch.setattr(sql, "atomic", lambda: pytest.fail("it began a transaction"))
    long.checkpoint(Report([Update("call", "CHAINED_INVOKE", "START", function="child", options={"at_once": True})]))
    Invocation(engine.claim()).finish(Outcome("SUCCEEDED", "7"), Report())
    assert [(row.id, row.result) for row in long.checkpoint(Report())] == [("call", "7")]
    child = Execution.objects.get(parent_id=long.execution.id)
    assert (child.due_at, child.purge_at) == (None, None)


@pytest.mark.parametrize("caller_has_ended", [False, True])
def test_children_that_end_together_share_one_write(engine, long, monkeypatch, caller_has_ended):
    revisions, options = {}, {"at_once": True}
    monkeypatch.setattr(nudges, "hand_over_end", lambda child: revisions.setdefault(child.id, child.revision))
    long.checkpoint(
        Report([Update(name, "CHAINED_INVOKE", "START", function="child", options=options) for name in "ab"])
    )
    for result in "12":
        Invocation(engine.claim()).finish(Outcome("SUCCEEDED", result), Report())
    if caller_has_ended:
        long.finish(Outcome("SUCCEEDED"), Report())
    run = Run(long.execution.id)
    before = run.row.revision
    after_end.run_for_children(run.id, revisions)
    told = sorted(row.result for row in run.operations if row.child_id and row.finished)
    assert (told, run.row.revision - before) == (([], 0) if caller_has_ended else (["1", "2"], 1))
    assert {(child.row.due_at, child.row.purge_at) for child in run.children} == {(None, run.row.purge_at)}


def test_the_scheduler_reports_an_end_that_the_worker_has_lost(engine, monkeypatch):
    monkeypatch.setattr(nudges, "hand_over_end", lambda child: True)
    engine.function(lambda event, context: 7, name="child")
    engine.function(lambda event, context: context.invoke("child", {}), name="flow")
    run = engine.start("flow")
    engine.advance(2)
    assert run.result == 7
