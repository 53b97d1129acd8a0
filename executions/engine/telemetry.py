"""What the engine does for tracing and Sentry: it gives an execution its trace, and queues what is to be exported."""

from typing import Any

from executions.database import sql
from executions.database.rows import build
from executions.engine.state import Change
from executions.models import Execution, Status
from executions.models.telemetry import PendingTelemetry
from executions.tracing import callers, ids
from executions.tracing.ids import TraceContext

# Where the collector is away or slower than the engine, the oldest rows beyond these are dropped.
BACKLOG_ROWS = 200_000


def trace_context(
    new: Execution, parent: Execution | None, invoke_id: str, predecessor: Execution | None
) -> str | None:
    """A child or a successor keeps the trace and its sampling decision, or the lack of them."""
    if (source := predecessor or parent) is None:
        place = callers.join(new.function)
        return str(place) if place else None
    if not source.trace_context:
        return None
    place = TraceContext.parse(source.trace_context)
    if predecessor:
        # Beside its predecessor, or a long chain would nest too deep to read. A trace has only one root, though.
        parent_id = place.parent_id or ids.of_execution(source.id, 0)
    elif invoke_id:
        parent_id = ids.of_operation(source.id, source.retries, invoke_id)
    else:
        parent_id = ids.of_execution(source.id, source.retries)
    return str(place._replace(parent_id=parent_id))


def note_invocation_end(change: Change) -> None:
    """Call it right after the event is recorded. Needs every open operation in the state."""
    if change.execution.trace_context:
        _queue_spans(change)


def note_execution_end(change: Change) -> None:
    """Call it when the execution's row says how and where it ended. Needs every open operation in the state."""
    execution = change.execution
    if execution.trace_context:
        _queue_spans(change)
    # Whether or not this process knows of Sentry: only the scheduler needs to.
    if execution.status in (Status.FAILED, Status.TIMED_OUT):
        facts = {"operation": execution.current_id, "step": execution.current_name, "version": execution.version}
        _queue(change, PendingTelemetry.Kind.FAILURE, facts)


def _queue_spans(change: Change) -> None:
    execution = change.execution
    if not TraceContext.parse(execution.trace_context or "").sampled:
        return
    facts: dict[str, Any] = {
        "retries": execution.retries,
        "version": execution.version,
        "running": {row.id: row.attempt + 1 for row in change.open() if (row.type, row.status) == ("STEP", "STARTED")},
        "open": [row.id for row in change.open() if row.type != "STEP"] if execution.ended else [],
    }
    if execution.ended:
        facts["error_type"] = execution.error_type
    if execution.token and execution.invoked_at:
        facts |= {"invocation": execution.invocations, "invoked_at": execution.invoked_at.isoformat()}
    _queue(change, PendingTelemetry.Kind.SPANS, facts)


def _queue(change: Change, kind: PendingTelemetry.Kind, facts: dict[str, Any]) -> None:
    execution = change.execution
    values = {"execution_id": execution.id, "kind": kind.value, "event": execution.last_event, "facts": facts}
    change.rows.append(build(PendingTelemetry, values))


def take(kind: PendingTelemetry.Kind, most: int) -> list[PendingTelemetry]:
    """The oldest rows, which are deleted first, so that no second scheduler and no restart can export one again."""
    queue = PendingTelemetry.objects.filter(kind=kind).order_by("id")
    if (newest := queue.values_list("id", flat=True).last()) is None:
        return []
    with sql.atomic():
        queue.filter(id__lte=newest - BACKLOG_ROWS).delete()
        taken = list(queue.select_for_update(skip_locked=True)[:most])
        PendingTelemetry.objects.filter(id__in=[row.id for row in taken]).delete()
    return taken


def put_back(row: PendingTelemetry) -> None:
    """At the end of the queue, so that one which can never be delivered holds up no other."""
    PendingTelemetry.objects.create(execution_id=row.execution_id, kind=row.kind, event=row.event, facts=row.facts)
