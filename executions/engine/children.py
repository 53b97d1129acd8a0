"""`invoke`: starting a child execution and bringing its outcome to the caller."""

from contextlib import suppress
from datetime import timedelta

from executions.database import sql
from executions.engine import history, store, timers
from executions.engine.checkpoints.updates import Update
from executions.engine.signaling import chains
from executions.engine.starting import start
from executions.engine.state import Change
from executions.engine.undoing import undo
from executions.errors import ErrorObject, NotFound, Refused, error_object
from executions.models import Execution, Operation, Status

# Lambda's history shows the caller's invocation ending before the outcome arrives, which a fast child could reverse.
# So an outcome waits for that end, but no longer than this from the invoke's start.
GRACE = timedelta(seconds=3)
_CYCLE_LOCK = 0x6379636C65  # any number that other users of advisory locks are unlikely to pick
# A failed invoke counts, because a retry of its execution waits for the same child again.
_AMONG_CALLERS = f"""WITH RECURSIVE callers (id) AS (
    SELECT id FROM {Execution._meta.db_table} WHERE id = %s
    UNION SELECT t.execution_id FROM callers JOIN {Operation._meta.db_table} t ON t.child_id = callers.id
    WHERE t.child_id IS NOT NULL AND t.status <> 'SUCCEEDED' AND NOT t.discarded)
    SELECT 1 FROM callers WHERE id = %s"""


def start_child(change: Change, operation: Operation, update: Update) -> None:
    """Runs under the caller's lock. A child that cannot start fails the operation, not the checkpoint."""
    operation.set_options(function=update.function[:256])
    details = {"payload": update.payload, "FunctionName": update.function[:256], "TenantId": update.tenant_id}
    try:
        with sql.atomic():
            started = start.start(update.function, update.payload, tenant_id=update.tenant_id, parent=change.execution)
            if not started.created and _depends_on(started.execution, change.execution):
                raise Refused(
                    "The invoke has the idempotency key of its own execution, or of one that has invoked this one, "
                    "and would wait for itself."
                )
    except Refused as refusal:
        history.record(change, operation, late=False, **details)
        _deliver(change, operation, "FAILED", error=refusal.as_error())
        return
    child = started.execution
    arn = child.arn if child.durable else None
    history.record(change, operation, late=False, ExecutedVersion=child.version, DurableExecutionArn=arn, **details)
    operation.child_id = child.id
    if started.created:
        change.execution.has_children = True
    elif started.gone:
        message = "This event was handled before, and its result has passed retention."
        _deliver(change, operation, "FAILED", error=error_object("Execution.ResultGone", message))
    else:
        with store.locked(child.id, store.NONE) as shared:
            shared.execution.awaited = True
        collect(change, operation, shared.execution)


def _depends_on(execution: Execution, other: Execution) -> bool:
    """Whether `execution` is `other`, or needs its outcome through any number of invokes."""
    if execution.status == Status.SUCCEEDED:
        return False
    if sql.is_postgres() and Operation.objects.filter(execution_id=execution.id, child__isnull=False).exists():
        # Two invokes that close a cycle between them may lock no row in common, and neither would see the other.
        sql.run("SELECT pg_advisory_xact_lock(%s)", [_CYCLE_LOCK])
    return bool(sql.run(_AMONG_CALLERS, [other.id, execution.id]))


def collect(change: Change, operation: Operation, child: Execution) -> None:
    """Give the operation its child's outcome, if it has one."""
    if child.continued_as:
        child = chains.latest(child, lock=True)  # locked, so that its end cannot miss this caller
        change.edit(operation).child_id = child.id
    if child.ended:
        event = store.outcome(child)
        _deliver(change, operation, child.status, event.payload, event.error)


def _deliver(
    change: Change, operation: Operation, status: str, result: str | None = None, error: ErrorObject | None = None
) -> None:
    execution = change.execution
    in_grace = change.now < operation.started_at + GRACE and not operation.option("at_once")  # its branch listens
    if execution.token and not execution.outlived and in_grace:
        operation = change.edit(operation)
        operation.result, operation.error = result, error
        operation.set_options(outcome=status)
        timers.set_due(change, operation, operation.started_at + GRACE)
    else:
        timers.complete(change, operation, status, result, error)


def report(child: Execution) -> None:
    """Tell everyone who waits for this ended execution. A caller that has ended finds out if it is retried."""
    waiting = Operation.objects.filter(child=child, status="STARTED", abandoned=False, discarded=False)
    for caller_id, operation_id in list(waiting.filter(execution__ended_at=None).values_list("execution_id", "id")):
        with suppress(NotFound), store.locked(caller_id, "t.id = %s", operation_id) as change:
            operation = change.get(operation_id)
            if operation and operation.open and operation.child_id == child.id and not change.execution.ended:
                # Read again under the caller's lock: a retry of both may have come in between.
                collect(change, operation, store.execution(child.id))


def report_undone(child: Execution) -> None:
    """Have the scheduler look at the callers that are being undone, since they wait for this child to end first."""
    invokers = Operation.objects.filter(child=child).values_list("execution_id", flat=True)
    callers = Execution.objects.filter(id__in=[child.parent_id, *invokers], ended_at=None).exclude(ending_as="")
    for caller_id in list(callers.values_list("id", flat=True)):
        with suppress(NotFound), store.locked(caller_id) as change:
            if change.execution.undoing and (group := undo.open_group(change)).due_at:
                timers.set_due(change, change.edit(group), change.now)
