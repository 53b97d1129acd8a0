"""Keeping on the execution's row where it waits or failed, for lists and failure groups."""

from executions.engine.state import Change
from executions.errors import ErrorObject
from executions.models import Operation, WaitingFor

# In order of what an operator most needs to know.
_WAITS = {
    ("STEP", "PENDING"): WaitingFor.RETRY,
    ("CALLBACK", "STARTED"): WaitingFor.CALLBACK,
    ("CHAINED_INVOKE", "STARTED"): WaitingFor.INVOKE,
    ("WAIT", "STARTED"): WaitingFor.TIMER,
}
_ORDER = list(_WAITS.values())


def _waits_for(operation: Operation) -> WaitingFor | None:
    kind = _WAITS.get((operation.type, operation.status))
    return WaitingFor.TIMER if kind == WaitingFor.RETRY and operation.error is None else kind


def note_waiting(change: Change) -> bool:
    """False if there is nothing to wait for."""
    waits = [(kind, operation) for operation in change.open() if (kind := _waits_for(operation))]
    if not waits:
        return False

    def urgency(wait: tuple[WaitingFor, Operation]) -> tuple[bool, int, int]:
        kind, operation = wait
        not_yet_awaited = kind == WaitingFor.CALLBACK and operation.option("awaited_after") is None
        return not_yet_awaited, _ORDER.index(kind), operation.sequence

    kind, operation = min(waits, key=urgency)
    change.execution.waiting_for, change.execution.waiting_since = kind.value, operation.started_at
    note(change, operation, operation.error if kind == WaitingFor.RETRY else None)
    return True


def note(change: Change, operation: Operation | None, error: ErrorObject | None) -> None:
    execution = change.execution
    execution.current_id = operation.id if operation else ""
    parent = change.get(operation.parent_id) if operation else None
    named = parent if parent and parent.is_wait_for_callback else operation
    # Cut short because both are indexed, and an index row is limited in size.
    execution.current_name = named.label[:120] if named else ""
    execution.error_type = str((error or {}).get("ErrorType") or "")[:200]
    execution.error_message = str((error or {}).get("ErrorMessage") or "")[:500]
