"""An operation's kind and state in an operator's words. Lambda's STARTED alone can mean six things."""

from typing import NamedTuple

from executions.models import Execution, Operation


class StatusLabel(NamedTuple):
    label: str
    tone: str
    icon: str


RUNNING = StatusLabel("Running", "info", "running")
WAITING = StatusLabel("Waiting", "wait", "hourglass")
INTERRUPTED = StatusLabel("Interrupted", "warn", "alert")
LEFT_UNFINISHED = StatusLabel("Left unfinished", "plain", "circle")
CRASHED = StatusLabel("Crashed", "bad", "alert")
FINISHED = {
    "SUCCEEDED": StatusLabel("Succeeded", "good", "succeeded"),
    "FAILED": StatusLabel("Failed", "bad", "failed"),
    "TIMED_OUT": StatusLabel("Timed out", "bad", "clock"),
    "STOPPED": StatusLabel("Stopped", "plain", "stopped"),
    "CANCELLED": StatusLabel("Cancelled", "plain", "stopped"),
}
ANSWERS = {
    "SUCCEEDED": StatusLabel("Answered", "good", "check"),
    "FAILED": StatusLabel("Rejected", "bad", "failed"),
    "TIMED_OUT": FINISHED["TIMED_OUT"],
}
_KINDS = {
    "Map": "map",
    "MapIteration": "item",
    "Parallel": "parallel",
    "ParallelBranch": "branch",
    "WaitForCallback": "callback",
    "WaitForSignal": "signal",
    "WaitForCondition": "condition",
    "Undo": "undo",
    "UndoGroup": "undos",
}


def kind(operation: Operation) -> str:
    return _KINDS.get(operation.sub_type) or operation.type.lower().removeprefix("chained_")


def of(execution: Execution, operation: Operation, answer: str = "") -> StatusLabel:
    """`answer` is the status of a wait_for_callback's callback, which finishes before the handler hears of it."""
    if operation.discarded:
        return StatusLabel("Discarded by a retry", "plain", "stopped")
    if operation.finished and operation.is_signal_wait and not operation.option("took"):
        return StatusLabel("No signal came", "plain", "clock")
    if operation.finished:
        return FINISHED[operation.status]
    if operation.abandoned and execution.undoing:
        return INTERRUPTED if (operation.type, operation.status) == ("STEP", "STARTED") else LEFT_UNFINISHED
    if operation.abandoned:
        return StatusLabel("Abandoned", "plain", "stopped")
    if answer in ANSWERS:
        return ANSWERS[answer]
    if operation.type == "STEP" and operation.status == "STARTED":
        return RUNNING if execution.token else INTERRUPTED
    if execution.ended:
        return LEFT_UNFINISHED
    if operation.is_queued:
        return StatusLabel("Waiting for its limit", "wait", "hourglass")
    if operation.type == "STEP":
        return StatusLabel("Retrying", "warn", "retry") if operation.error is not None else WAITING
    if operation.type == "CONTEXT" and not operation.is_wait_for_callback:
        return StatusLabel("In progress", "info", "running")
    return WAITING
