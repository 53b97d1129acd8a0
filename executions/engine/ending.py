"""Ending an invocation or an execution. Pure transitions."""

from datetime import timedelta
from uuid import UUID

from executions.engine import history, payloads, whereabouts
from executions.engine.errors import ErrorObject
from executions.engine.state import Change
from executions.models import Execution, Status


def request_id(execution: Execution) -> str:
    """Names the invocation in progress, without giving away its token."""
    return str(UUID(int=execution.id.int ^ execution.invocations << 32))


def close_invocation(change: Change, error: ErrorObject | None = None) -> None:
    execution = change.execution
    if not execution.ended and execution.invoked_at:
        change.record(
            "InvocationCompleted",
            error=payloads.bounded_error(error),
            StartTimestamp=execution.invoked_at.timestamp(),
            EndTimestamp=change.now.timestamp(),
            RequestId=request_id(execution),
        )
    execution.token = execution.lease_until = None
    execution.outlived = execution.kill = execution.lease_lapsed = False


def record_paused(change: Change) -> None:
    execution = change.execution
    change.record(
        "ExecutionPaused",
        PauseRequestTimestamp=(execution.paused_at or change.now).timestamp(),
        Reason={"Payload": execution.pause_reason} if execution.pause_reason else None,
        ExecutionTimeoutPaused=execution.deadline_paused,
    )


def clear_pause(execution: Execution) -> None:
    execution.paused_at, execution.pause_reason = None, ""
    execution.deadline_paused = execution.paused_by_function = False


def end(change: Change, status: str, *, result: str | None = None, error: ErrorObject | None = None) -> None:
    """Needs every open operation in the state. They stay as they are, for a retry to carry on from."""
    execution = change.execution
    error = None if status == Status.SUCCEEDED else payloads.bounded_error(error) or {}
    change.record("Execution" + history.VERBS[status], payload=result, error=error)
    execution.status, execution.ended_at, execution.ready_at = status, change.now, None
    execution.outlived, execution.handled_at = execution.token is not None, None
    execution.tallied, execution.announced = False, status not in (Status.FAILED, Status.TIMED_OUT)
    clear_pause(execution)
    whereabouts.note_end(change, error)
    touch_callbacks(change)
    execution.expires_at = change.now + timedelta(days=execution.retention_days)
    if not execution.on_hold and execution.parent_id is None:
        execution.purge_at = execution.expires_at
    schedule_ended(change)


def schedule_ended(change: Change) -> None:
    """An ended execution stays due until its aftermath is done and its last invocation is over."""
    execution = change.execution
    execution.due_at = execution.lease_until
    if has_aftermath(execution):
        # Whoever ended it does the aftermath at once; the scheduler only covers for a crash.
        change.look_by(change.now + timedelta(seconds=1))


def has_aftermath(execution: Execution) -> bool:
    return execution.awaited or execution.has_children or execution.keyed


def touch_callbacks(change: Change) -> None:
    """Rewrites the open callbacks, whose rows depend on the execution's status and deadline."""
    for operation in change.open():
        if operation.callback_id:
            change.edit(operation)
