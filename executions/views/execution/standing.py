"""An operation's kind and state in an operator's words. Lambda's STARTED alone can mean six things."""

from typing import NamedTuple

from executions.models import Execution, Operation


class Standing(NamedTuple):
    label: str
    tone: str
    icon: str


RUNNING = Standing("Running", "info", "running")
WAITING = Standing("Waiting", "wait", "hourglass")
INTERRUPTED = Standing("Interrupted", "warn", "alert")
FINISHED = {
    "SUCCEEDED": Standing("Succeeded", "good", "succeeded"),
    "FAILED": Standing("Failed", "bad", "failed"),
    "TIMED_OUT": Standing("Timed out", "bad", "clock"),
    "STOPPED": Standing("Stopped", "plain", "stopped"),
    "CANCELLED": Standing("Cancelled", "plain", "stopped"),
}
_KINDS = {
    "Map": "map",
    "MapIteration": "item",
    "Parallel": "parallel",
    "ParallelBranch": "branch",
    "WaitForCallback": "callback",
    "WaitForCondition": "condition",
}


def kind(operation: Operation) -> str:
    return _KINDS.get(operation.sub_type) or operation.type.lower().removeprefix("chained_")


def of(execution: Execution, operation: Operation) -> Standing:
    if operation.discarded:
        return Standing("Discarded by a retry", "plain", "stopped")
    if operation.finished:
        return FINISHED[operation.status]
    if operation.abandoned:
        return Standing("Abandoned", "plain", "stopped")
    if operation.type == "STEP" and operation.status == "STARTED":
        return RUNNING if execution.token else INTERRUPTED
    if execution.ended:
        return Standing("Left unfinished", "plain", "circle")
    if operation.type == "STEP":
        return Standing("Retrying", "warn", "retry") if operation.error is not None else WAITING
    if operation.type == "CONTEXT" and not operation.is_wait_for_callback:
        return Standing("In progress", "info", "running")
    return WAITING
