"""Keeping on the execution's row where it waits or failed, for lists and failure groups. Pure transitions."""

import hashlib
from collections.abc import Iterable, Sized

from executions.engine import blame, places
from executions.engine.state import Change
from executions.errors import MISMATCH, ErrorObject
from executions.models import Operation, Status, WaitingFor

_WAITS = {
    ("STEP", "PENDING"): WaitingFor.RETRY,
    ("STEP", "READY"): WaitingFor.LIMIT,
    ("CALLBACK", "STARTED"): WaitingFor.CALLBACK,
    ("CHAINED_INVOKE", "STARTED"): WaitingFor.INVOKE,
    ("WAIT", "STARTED"): WaitingFor.TIMER,
}
# In order of what an operator most needs to know.
_ORDER = ["retry", "limit", "callback", "signal", "invoke", "timer"]


def _waits_for(operation: Operation) -> WaitingFor | None:
    if operation.status == "READY" and not operation.is_queued:
        return None
    kind = _WAITS.get((operation.type, operation.status))
    if kind == WaitingFor.CALLBACK and operation.is_signal_wait:
        return WaitingFor.SIGNAL
    return WaitingFor.TIMER if kind == WaitingFor.RETRY and operation.error is None else kind


def _not_yet_awaited(operation: Operation) -> bool:
    return operation.type == "CALLBACK" and operation.option("awaited_after") is None


def note_waiting(change: Change) -> bool:
    """False if there is nothing to wait for."""
    execution = change.execution
    waits = [(kind, operation) for operation in change.open() if (kind := _waits_for(operation))]
    if not waits:
        return False
    handled = set(execution.handled_failures or ())

    def urgency(wait: tuple[WaitingFor, Operation]) -> tuple[bool, int, bool, int]:
        kind, operation = wait
        is_handled = bool(handled) and _step_failure(operation) in handled
        return _not_yet_awaited(operation), _ORDER.index(kind), is_handled, operation.sequence

    kind, operation = min(waits, key=urgency)
    execution.waiting_for, execution.waiting_since = kind.value, operation.started_at
    note(change, operation, operation.error if kind == WaitingFor.RETRY else None)
    if kind == WaitingFor.RETRY:
        _reopen_if_new(change)
    note_deadline(change)
    return True


def note_waiting_in_place(change: Change, is_waiting: bool, updates: Sized) -> None:
    """An invocation that has nothing to do but wait is shown as if it had suspended, until it does something."""
    if change.execution.must_suspend:
        return
    if updates:
        change.stop_waiting()
    elif is_waiting and not _running_steps(change):
        note_waiting(change)


def note_recovering(change: Change, error: ErrorObject) -> None:
    """An invocation was cut short by this error, and another is due."""
    change.execution.waiting_for, change.execution.waiting_since = WaitingFor.RECOVERY.value, change.now
    note(change, _latest(_running_steps(change)), error)
    _reopen_if_new(change)


def note_deadline(change: Change) -> None:
    """Flag an execution that sleeps and can't wake before its deadline. Needs every open operation."""
    execution = change.execution
    execution.outlasts_deadline = execution.waiting_for in (WaitingFor.TIMER, WaitingFor.RETRY) and all(
        operation.type in ("WAIT", "STEP") and operation.due_at is not None and operation.due_at >= execution.deadline
        for operation in change.open()
        if _waits_for(operation) and not _not_yet_awaited(operation)
    )


def note_end(change: Change, error: ErrorObject | None) -> None:
    """A failure goes by the operation that raised it: CardDeclined, not the SDK's StepError around it."""
    change.stop_waiting()
    if error is None:
        note(change, None, None)
    elif change.execution.status != Status.FAILED or error.get("ErrorType") == MISMATCH:
        note(change, _latest(operation for operation in change.open() if operation.type != "CONTEXT"), error)
    elif origin := blame.origin(error, change.all()):
        note(change, origin, origin.error)
    else:
        note(change, _latest(_running_steps(change)), error)


def _running_steps(change: Change) -> list[Operation]:
    return [operation for operation in change.open() if (operation.type, operation.status) == ("STEP", "STARTED")]


def _latest(operations: Iterable[Operation]) -> Operation | None:
    return max(operations, key=lambda operation: operation.sequence, default=None)


def note(change: Change, operation: Operation | None, error: ErrorObject | None) -> None:
    execution = change.execution
    execution.current_id = operation.id if operation else ""
    execution.current_place = places.of(operation, change.get) if operation else ""
    # Cut short because the name and the type are indexed, and an index row is limited in size.
    execution.current_name = _name(change, operation)[:120] if operation else ""
    execution.error_type = _error_type(error)
    execution.error_message = str((error or {}).get("ErrorMessage") or "")[:500]
    if error and operation and operation.type == "CHAINED_INVOKE" and operation.child_id is None:
        execution.error_message = "The invoked function could not be started."  # the refusal would name it


def _name(change: Change, operation: Operation) -> str:
    if operation.type == "CHAINED_INVOKE":
        # Its label would name the invoked function, which not everyone who sees the caller may know.
        return operation.name or "unnamed invoke"
    parent = change.get(operation.parent_id)
    return (parent if parent and parent.is_wait_for_callback else operation).label


def _error_type(error: ErrorObject | None) -> str:
    return str((error or {}).get("ErrorType") or "")[:200]


def mark_handled(change: Change) -> None:
    """Remember what is failing now, so that any other failure brings the execution back. Needs the open operations."""
    execution = change.execution
    failing = {_step_failure(operation) for operation in change.open() if operation.error is not None}
    execution.handled_failures = sorted(failing | {_failure(execution.current_id, execution.error_type)})
    execution.handled_at = change.now


def _reopen_if_new(change: Change) -> None:
    execution = change.execution
    if _failure(execution.current_id, execution.error_type) not in (execution.handled_failures or ()):
        execution.handled_at = None


def _step_failure(step: Operation) -> str:
    return _failure(step.id, _error_type(step.error))


def _failure(operation_id: str, error_type: str) -> str:
    """Short, since every item of a large map may be failing."""
    return hashlib.sha256(ascii((operation_id, error_type)).encode()).hexdigest()[:10]
