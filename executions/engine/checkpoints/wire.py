"""An operation as Lambda shows it to a handler. Times are datetimes."""

from typing import Any

from executions.models import Execution, Operation


def execution_operation(execution: Execution, input: str | None) -> dict[str, Any]:
    # The SDKs find it by the last segment of the ARN.
    return {
        "Id": str(execution.id),
        "Type": "EXECUTION",
        "Name": execution.name,
        "Status": "STARTED",
        "StartTimestamp": execution.started_at,
        "ExecutionDetails": {"InputPayload": input},
    }


def operation(row: Operation) -> dict[str, Any]:
    details: dict[str, Any] = {}
    # An invoke's outcome is on its row a moment before it is due; a poll's state is there between its attempts.
    if row.finished or row.type == "STEP":
        details = {"Result": row.result, "Error": row.error}
    if row.type == "STEP":
        # An abandoned step's timer never fires, and the SDK would resume it for ever once its time had passed.
        next_attempt = None if row.abandoned else row.due_at
        key, details = "StepDetails", details | {"Attempt": row.attempt, "NextAttemptTimestamp": next_attempt}
    elif row.type == "WAIT":
        key, details = "WaitDetails", {"ScheduledEndTimestamp": row.due_at or row.ended_at}
    elif row.type == "CALLBACK":
        key, details = "CallbackDetails", details | {"CallbackId": row.callback_id}
    elif row.type == "CONTEXT":
        key, details = "ContextDetails", details | {"ReplayChildren": row.replay_children}
    else:
        key = "ChainedInvokeDetails"
    shown = {
        "Id": row.id,
        "ParentId": row.parent_id or None,
        "Name": row.name or None,
        "Type": row.type,
        "SubType": row.sub_type or None,
        "Status": row.status,
        "StartTimestamp": row.started_at,
        "EndTimestamp": row.ended_at,
        key: _present(details),
    }
    return _present(shown)


def _present(members: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def updated_ids(execution: Execution, operations: list[Operation]) -> list[str]:
    """What the service has changed since the handler last saw it."""
    return [row.id for row in operations if row.woke and row.revision > execution.replayed_revision]
