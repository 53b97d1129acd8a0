"""What a pause leaves on the execution's row and in its history. Pure transitions."""

from typing import Any

from executions.engine.state import Change
from executions.models import Execution


def record_paused(change: Change) -> None:
    execution = change.execution
    change.record(
        "ExecutionPaused",
        PauseRequestTimestamp=(execution.paused_at or change.now).timestamp(),
        Reason={"Payload": execution.pause_reason} if execution.pause_reason else None,
        ExecutionTimeoutPaused=execution.deadline_paused,
    )


def record_resumed(change: Change, reason: str, **ours: object) -> None:
    details: dict[str, Any] = {"ResumeRequestTimestamp": change.now.timestamp(), **ours}
    change.record("ExecutionResumed", Reason={"Payload": reason} if reason else None, **details)


def clear_pause(execution: Execution) -> None:
    execution.paused_at, execution.pause_reason = None, ""
    execution.deadline_paused, execution.paused_by_function = execution.queued_for_slot, False
