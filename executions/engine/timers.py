"""What the passing of time does to an execution. Pure transitions."""

from datetime import UTC, datetime, timedelta

from executions.engine import current_operation, history
from executions.engine.state import Change
from executions.errors import ErrorObject, error_object
from executions.models import Operation, WaitingFor

# Where a callback counts as awaited when its handler cannot say.
AT_THE_END = 2**31


def set_due(change: Change, operation: Operation, moment: datetime | None) -> None:
    operation.due_at = moment
    change.look_by(moment)


def start_callback(change: Change, operation: Operation) -> None:
    operation.set_options(since=change.now.timestamp())
    beat(change, operation)


def beat(change: Change, operation: Operation) -> None:
    """A callback is due at its timeout or when its next heartbeat is missed, whichever is first."""
    seconds = operation.option("heartbeat")
    moments = [_timeout_at(operation), change.now + timedelta(seconds=seconds) if seconds else None]
    set_due(change, operation, min(filter(None, moments), default=None))


def _timeout_at(callback: Operation) -> datetime | None:
    seconds = callback.option("timeout")
    return datetime.fromtimestamp(callback.option("since") + seconds, UTC) if seconds else None


def complete(
    change: Change, operation: Operation, status: str, result: str | None = None, error: ErrorObject | None = None
) -> None:
    """The service finishes an operation, and the handler has yet to act on it."""
    operation = change.edit(operation)
    operation.status, operation.result, operation.error = status, result, error
    operation.ended_at, operation.due_at, operation.woke = change.now, None, True
    history.record(change, operation)
    _wake(change)


def _wake(change: Change) -> None:
    change.wake()
    if change.execution.token and not change.execution.outlived:
        change.stop_waiting()  # it may have been waiting in place


def fire(change: Change, operation: Operation) -> None:
    if operation.type == "STEP":
        operation = change.edit(operation)
        operation.status, operation.due_at, operation.woke = "READY", None, True
        _wake(change)
    elif operation.type == "WAIT" or operation.is_signal_wait:
        complete(change, operation, "SUCCEEDED")
    elif operation.type == "CHAINED_INVOKE":
        complete(change, operation, operation.option("outcome"), operation.result, operation.error)
    elif operation.due_at == _timeout_at(operation):
        message = f"Callback timed out: no answer within {operation.option('timeout')} s."
        complete(change, operation, "TIMED_OUT", error=error_object("Callback.Timeout", message))
    else:
        message = f"Callback timed out on heartbeat: none for {operation.option('heartbeat')} s."
        complete(change, operation, "TIMED_OUT", error=error_object("Callback.Heartbeat", message))


def fire_until(change: Change, moment: datetime) -> None:
    """Needs every open operation in the state."""
    # The only context with a due time is an undo group, to which engine/due.py attends.
    due = [row for row in change.open() if row.due_at and row.due_at <= moment and row.type != "CONTEXT"]
    for operation in sorted(due, key=lambda operation: (operation.due_at, operation.sequence)):
        fire(change, operation)


def reschedule(change: Change) -> None:
    """Set the due time of a live execution exactly. Needs every open operation in the state."""
    execution = change.execution
    moments = [operation.due_at for operation in change.open()]
    moments.append(None if execution.deadline_paused else execution.deadline)
    moments.append(execution.lease_until)
    moments.append(execution.start_at if execution.waiting_for == WaitingFor.START else None)
    execution.due_at = min(filter(None, moments), default=None)


def move_deadline(change: Change, deadline: datetime) -> None:
    change.execution.deadline = deadline
    change.touch_callbacks()
    current_operation.note_deadline(change)
    reschedule(change)
