"""The event that Lambda records for each change to an operation."""

from executions.engine.state import Change
from executions.models import Operation

_NOUNS = {
    "STEP": "Step",
    "CONTEXT": "Context",
    "WAIT": "Wait",
    "CALLBACK": "Callback",
    "CHAINED_INVOKE": "ChainedInvoke",
}
VERBS = {
    "STARTED": "Started",
    "SUCCEEDED": "Succeeded",
    "FAILED": "Failed",
    "TIMED_OUT": "TimedOut",
    "STOPPED": "Stopped",
    "CANCELLED": "Cancelled",
}


def record(change: Change, operation: Operation, *, late: bool = False, **details: object) -> None:
    """Record the status that the operation has just been given.

    A late one, such as a step's result after a stop, stays out of the history until a retry.
    """
    status = operation.status
    if status == "PENDING":
        # A poll that goes on has succeeded; an attempt that will be retried has failed.
        status = "FAILED" if operation.error is not None else "SUCCEEDED"
    if late or operation.unrecorded:
        operation.unrecorded = [*(operation.unrecorded or []), status]
    else:
        _append(change, operation, status, details)


def catch_up(change: Change, operation: Operation) -> None:
    statuses, operation.unrecorded = operation.unrecorded or [], None
    for status in statuses:
        _append(change, operation, status, {})


def _append(change: Change, operation: Operation, status: str, details: dict) -> None:
    kind, started = operation.type, status == "STARTED"
    if kind == "STEP" and not started:
        details["RetryDetails"] = {"CurrentAttempt": operation.attempt}
        if operation.status == "PENDING":
            details["RetryDetails"]["NextAttemptDelaySeconds"] = operation.option("delay")
    elif kind == "WAIT" and status != "CANCELLED":
        details["Duration"] = operation.option("seconds")
        if started and operation.due_at:
            details["ScheduledEndTimestamp"] = operation.due_at.timestamp()
    elif kind == "CALLBACK" and started:
        # Lambda's event must have one. A signal wait has none, and its operation's id answers no callback.
        details["CallbackId"] = operation.callback_id or operation.id
        details["Timeout"], details["HeartbeatTimeout"] = operation.option("timeout"), operation.option("heartbeat")
    if status == "SUCCEEDED":
        details["payload"] = operation.result
    elif not started:
        details["error"] = operation.error or {}
    change.record(_NOUNS[kind] + VERBS[status], operation, **details)
