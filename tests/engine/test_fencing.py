import pytest
from aws_durable_execution_sdk_python.exceptions import SuspendExecution
from django.db import IntegrityError, OperationalError, connection

from executions import limits
from executions.database import clock, sql
from executions.engine import due, leases, writer
from executions.engine.checkpoints.invocation import Invocation, Report
from executions.engine.checkpoints.updates import Update
from executions.errors import Invalid, StaleToken
from executions.models import Event, LogLine
from tests.support.database import note_statements
from tests.support.runs import Run


@pytest.fixture
def claimed(engine):
    engine.function(lambda event, context: context.step(lambda: 1), name="one")
    Run.start("one")
    return engine.claim()


def step(action, operation_id="a", **more):
    return Update(operation_id, "STEP", action, **more)


def let_the_lease_go():
    for period in (leases.LEASE, leases.GRACE):
        clock.advance(period.total_seconds() + 0.1)
        due.run_due()


def test_only_one_invocation_at_a_time(engine, claimed):
    assert engine.claim() is None


def test_every_write_with_an_old_token_is_refused(engine, claimed):
    old, run = Invocation(claimed), Run(claimed.id)
    let_the_lease_go()
    assert engine.claim().token != claimed.token
    line = LogLine(execution_id=claimed.id, at=clock.now(), level="INFO", message="from the dead")
    for report in (Report([step("SUCCEED")]), Report(logs=[line])):
        with pytest.raises(StaleToken):
            old.checkpoint(report)
    assert (run.operations, run.logs, run.row.crashes) == ([], [], 0)
    assert run.events[-1].error["ErrorType"] == "Runtime.WorkerLost"


def test_a_lease_renewed_in_its_grace_is_kept(claimed):
    clock.advance(600)  # as after a stall of the database
    due.run_due()
    assert leases.renew([claimed]) == {claimed.token}
    clock.advance(leases.GRACE.total_seconds() + 1)
    due.run_due()
    assert Run(claimed.id).row.token == claimed.token


def test_a_checkpoint_whose_reply_was_lost_is_not_applied_twice(claimed, monkeypatch):
    invocation, write = Invocation(claimed), writer.write

    def commit_then_fail(change):
        write(change)
        monkeypatch.undo()
        raise OperationalError("connection lost")

    monkeypatch.setattr(writer, "write", commit_then_fail)
    report = Report([step("START"), step("SUCCEED", payload="1")])
    with pytest.raises(OperationalError):
        invocation.checkpoint(report)
    assert [operation.status for operation in invocation.checkpoint(report)] == ["SUCCEEDED"]
    assert Run(claimed.id).history == ["ExecutionStarted", "StepStarted", "StepSucceeded"]


def test_an_empty_checkpoint_fires_due_timers(claimed):
    invocation = Invocation(claimed)
    invocation.checkpoint(Report([Update("w", "WAIT", "START", seconds=1)]))
    clock.advance(1)
    assert [operation.status for operation in invocation.checkpoint(Report())] == ["SUCCEEDED"]


@pytest.mark.parametrize(
    "illegal", [step("START"), step("FAIL"), Update("a", "WAIT", "START"), step("START", "b", parent_id="absent")]
)
def test_an_illegal_update_refuses_its_whole_checkpoint(claimed, illegal):
    invocation = Invocation(claimed)
    invocation.checkpoint(Report([step("SUCCEED")]))
    with pytest.raises(Invalid):
        invocation.checkpoint(Report([step("SUCCEED", "fine"), illegal]))
    assert [operation.id for operation in Run(claimed.id).operations] == ["a"]


def test_a_checkpoint_is_one_statement_on_postgresql_and_one_transaction_on_sqlite(claimed, monkeypatch):
    invocation, statements = Invocation(claimed), note_statements(monkeypatch)
    line = LogLine(execution_id=claimed.id, at=clock.now(), level="INFO", message="too")
    through_django = []
    with connection.execute_wrapper(lambda execute, *call: through_django.append(call[0]) or execute(*call)):
        invocation.checkpoint(Report([step("START"), step("SUCCEED"), Update("c", "CALLBACK", "START")], [line]))
    assert len(statements) == 1
    if sql.is_postgres():
        assert through_django == []
    else:
        assert [statement.split()[0] for statement in through_django] == ["BEGIN", "UPDATE", *["INSERT"] * 4]
    assert (len(Run(claimed.id).callbacks), Run(claimed.id).logs) == (1, ["too"])


def test_crashing_without_progress_backs_off_and_then_fails_with_the_cause(engine):
    engine.function(lambda event, context: context.step(lambda: exit(3)), name="crashes")
    run = engine.start("crashes")
    assert (run.status, run.row.invocations) == ("RUNNING", 2)
    engine.run(run.id)
    assert (run.status, run.row.invocations) == ("FAILED", limits.CRASHES_WITHOUT_PROGRESS)
    assert "no progress. The last: The handler called exit(3)" in run.error["ErrorMessage"]


def test_progress_resets_the_count(engine):
    crashed = set()

    def once(number):
        if number not in crashed:
            crashed.add(number)
            raise SystemExit

    engine.function(lambda event, context: [context.step(lambda n=n: once(n)) for n in range(8)], name="stumbles")
    assert engine.complete("stumbles").status == "SUCCEEDED"


def test_suspending_with_nothing_to_wait_for_is_a_failure(engine):
    @engine.function
    def idle(event, context):
        raise SuspendExecution("for no reason")

    assert engine.complete("idle").error["ErrorType"] == "Execution.NothingToWaitFor"


def test_an_event_whose_number_is_taken_fails_the_whole_write(claimed):
    run = Run(claimed.id)
    Event.objects.create(execution_id=run.id, number=claimed.last_event + 1, type="Stray", at=clock.now())
    with pytest.raises(IntegrityError):
        Invocation(claimed).checkpoint(Report([step("SUCCEED")]))
    assert (run.operations, run.row.revision) == ([], claimed.revision)
