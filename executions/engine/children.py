"""`invoke`: starting a child execution and bringing its outcome to the caller."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from typing import Any
from uuid import UUID
from weakref import WeakKeyDictionary

from django.db.models import Model

from executions.database import clock, sql
from executions.engine import functions, history, store, timers, writer
from executions.engine.checkpoints.updates import Update
from executions.engine.signaling import chains
from executions.engine.starting import start
from executions.engine.state import Change, State
from executions.engine.undoing import undo
from executions.errors import ErrorObject, NotFound, Refused, error_object
from executions.models import Event, Execution, FunctionVersion, Operation, Status

# Lambda's history shows the caller's invocation ending before the outcome arrives, which a fast child could reverse.
# So an outcome waits for that end, but no longer than this from the invoke's start. An invoke that a
# @durable_function may wait for in place has the option `at_once`.
GRACE = timedelta(seconds=3)
_CYCLE_LOCK = 0x6379636C65  # any number that other users of advisory locks are unlikely to pick
# A failed invoke counts, because a retry of its execution waits for the same child again.
_AMONG_CALLERS = f"""WITH RECURSIVE callers (id) AS (
    SELECT id FROM {Execution._meta.db_table} WHERE id = %s
    UNION SELECT t.execution_id FROM callers JOIN {Operation._meta.db_table} t ON t.child_id = callers.id
    WHERE t.child_id IS NOT NULL AND t.status <> 'SUCCEEDED' AND NOT t.discarded)
    SELECT 1 FROM callers WHERE id = %s"""

_INVOKES = f"{Operation._meta.db_table} t JOIN {Execution._meta.db_table} e ON e.id = t.execution_id"
_WAITING = "t.child_id = %s AND t.status = 'STARTED' AND NOT t.abandoned AND NOT t.discarded AND e.ended_at IS NULL"
_CALLERS = f"SELECT t.execution_id, t.id FROM {_INVOKES} WHERE {_WAITING}"
# An ended child's caller, the invoke, and the child's last event and status, all as of one moment.
_CALLER_AND_OUTCOME = f"""SELECT {sql.columns(Execution, "e")}, {sql.columns(Operation, "t")},
        {sql.columns(Event, "v")}, c.status
    FROM {_INVOKES} JOIN {Execution._meta.db_table} c ON c.id = t.child_id
    JOIN {Event._meta.db_table} v ON v.execution_id = c.id AND v.number = c.last_event
    WHERE {_WAITING} AND c.ended_at IS NOT NULL AND c.continued_as IS NULL"""
_resolved: WeakKeyDictionary[State, tuple[tuple[int, str], FunctionVersion]] = WeakKeyDictionary()


class NeedsLock(Exception):
    """This child can be started only in a transaction that holds its caller's lock."""


def start_child_unlocked(change: Change, operation: Operation, update: Update) -> None:
    """The child's rows join the caller's change, so that one statement writes both."""
    try:
        version = _resolve(change, update.function)
        if version.idempotency_key or version.concurrency_key:  # these depend on other executions
            raise NeedsLock
        child, *_ = start.prepare(version, update.function, update.payload, **_start_options(change, update))
    except Refused as refusal:
        _refuse(change, operation, update, refusal)
        return
    change.rows += [child.execution, *child.rows]
    change.execution.has_children = True
    _record_start(change, operation, update, child.execution)


def start_child(change: Change, operation: Operation, update: Update) -> None:
    """Runs under the caller's lock. A child that cannot start fails the operation, not the checkpoint."""
    with suppress(NeedsLock):
        start_child_unlocked(change, operation, update)
        return
    try:
        with sql.atomic():
            started = start.start(update.function, update.payload, **_start_options(change, update))
            if not started.created and _depends_on(started.execution, change.execution):
                raise Refused(
                    "The invoke has the idempotency key of its own execution, or of one that has invoked this one, "
                    "and would wait for itself."
                )
    except Refused as refusal:
        _refuse(change, operation, update, refusal)
        return
    _record_start(change, operation, update, child := started.execution)
    if started.created:
        change.execution.has_children = True
    elif started.gone:
        message = "This event was handled before, and its result has passed retention."
        _deliver(change, operation, "FAILED", error=error_object("Execution.ResultGone", message))
    else:
        with store.locked(child.id, store.NONE) as shared:
            shared.execution.awaited = True
        collect(change, operation, shared.execution)


def _resolve(change: Change, function: str) -> FunctionVersion:
    """Once for each checkpoint, however many invokes it starts and however often it is decided."""
    asked = (change.execution.checkpoints, function)
    if (last := _resolved.get(change.state)) is None or last[0] != asked:
        last = _resolved[change.state] = (asked, functions.resolve(function))
    return last[1]


def _start_options(change: Change, update: Update) -> dict[str, Any]:
    return {"tenant_id": update.tenant_id, "parent": change.execution, "invoke_id": update.id}


def _record_start(change: Change, operation: Operation, update: Update, child: Execution | None) -> None:
    operation.set_options(function=update.function[:256])
    details = {"payload": update.payload, "FunctionName": update.function[:256], "TenantId": update.tenant_id}
    if child:
        details |= {"ExecutedVersion": child.version, "DurableExecutionArn": child.arn if child.durable else None}
        operation.child_id = child.id
    history.record(change, operation, late=False, **details)


def _refuse(change: Change, operation: Operation, update: Update, refusal: Refused) -> None:
    _record_start(change, operation, update, None)
    _deliver(change, operation, "FAILED", error=refusal.as_error())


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
    in_grace = change.now < operation.started_at + GRACE and not operation.option("at_once")
    if execution.token and not execution.outlived and in_grace:
        operation = change.edit(operation)
        operation.result, operation.error = result, error
        operation.set_options(outcome=status)
        timers.set_due(change, operation, operation.started_at + GRACE)
    else:
        timers.complete(change, operation, status, result, error)


def report(child: Execution) -> None:
    """Tell everyone who waits for this ended execution. A caller that has ended finds out if it is retried."""
    # An idempotency key can give a child any number of callers, and following a chain takes locks.
    if child.keyed or child.continued_as or not report_together([child.id]):
        for caller_id, operation_id in sql.run(_CALLERS, [child.id]):
            _report_locked(child, caller_id, operation_id)


def report_together(child_ids: Iterable[UUID]) -> bool:
    """One write for each caller, and no lock. False if a caller has changed meanwhile, and so was not told."""
    changes: dict[UUID, Change] = {}
    for child_id in child_ids:
        for *values, status in sql.run(_CALLER_AND_OUTCOME, [child_id]):
            columns = iter(values)
            caller, operation, outcome = (_read_next(model, columns) for model in (Execution, Operation, Event))
            if (change := changes.get(caller.id)) is None:
                change = changes[caller.id] = Change(State(caller), clock.now())
            change.state.absorb(change.state.execution, [operation])
            _deliver(change, operation, status, outcome.payload, outcome.error)
    return all(map(writer.write, changes.values()))


def _read_next(model: type[Model], columns: Iterator[Any]) -> Any:
    return sql.read(model, [tuple(islice(columns, len(model._meta.concrete_fields)))])[0]


def _report_locked(child: Execution, caller_id: UUID, operation_id: str) -> None:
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
