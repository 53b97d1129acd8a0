"""What an execution's operations say about undoing. Pure.

Undoing is recorded as one context, the undo group, with a step in it for each undo. While the group is open, its error
is the one with which the execution will end. The handler counts its operations from 1, so position 0 keeps these apart.
"""

from collections.abc import Iterable

from executions.engine import paths
from executions.errors import TooLarge
from executions.models import Operation

GROUP_PATH = "/0"
GROUP, UNDO = "UndoGroup", "Undo"  # their sub-types
CANCELLED_WITH_CALLER = "Cancelled, because the execution that invoked it was cancelled or is being undone."
ONLY_LOOK = ("Now", "WaitForCondition")  # the sub-types of steps that read the time or poll, and so have no effect


def is_group(operation: Operation) -> bool:
    return operation.path == GROUP_PATH


def is_undo(operation: Operation) -> bool:
    return operation.path.startswith(GROUP_PATH + "/")


def of_handler(operations: Iterable[Operation]) -> list[Operation]:
    return [row for row in operations if not row.discarded and not is_group(row) and not is_undo(row)]


def current_group(operations: Iterable[Operation]) -> Operation | None:
    """Once a retry has run the handler again, a group is only history."""
    return next((row for row in operations if is_group(row) and not row.option("superseded")), None)


def current_undos(operations: list[Operation]) -> list[Operation]:
    """In the order in which they run."""
    group = current_group(operations)
    return sorted((row for row in operations if group and row.parent_id == group.id), key=lambda row: row.sequence)


def steps_to_undo(operations: Iterable[Operation]) -> list[Operation]:
    """Those that succeeded and have an undo, newest first."""
    steps = [row for row in operations if row.status == "SUCCEEDED" and row.option("undo") and not row.discarded]
    return sorted(steps, key=lambda row: (row.revision, row.sequence), reverse=True)


def holders(steps: Iterable[Operation]) -> set[str]:
    """The paths of the contexts around these steps, including the contexts that have no row."""
    found: set[str] = set()
    for step in steps:
        path = step.path
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found


def after(operations: Iterable[Operation], origins: list[Operation]) -> list[Operation]:
    """Those of which `paths.after` holds for any of the origins, found in one pass."""
    earliest: dict[str, int] = {}
    for origin in origins:
        for sequence, position in paths.positions(origin.path):
            earliest[sequence] = min(position, earliest.get(sequence, position))
    return [
        row
        for row in (operations if origins else ())
        if any(position > earliest.get(sequence, position) for sequence, position in paths.positions(row.path))
    ]


def ran_unstored(step: Operation) -> bool:
    """Whether its body ran to the end, but the result could not be stored."""
    unstored = _error_type(step).endswith("SerDesError") or _error_type(step) == TooLarge.lambda_name
    return step.type == "STEP" and step.status != "SUCCEEDED" and unstored


def was_interrupted(step: Operation) -> bool:
    """For a step that is not running: whether its last attempt began and never reported."""
    interrupted = step.status == "STARTED" or _error_type(step).endswith("StepInterruptedError")
    return step.type == "STEP" and step.status != "SUCCEEDED" and interrupted


def effect_is_unknown(step: Operation) -> bool:
    """It may have done its work, but has no result to undo it with."""
    return step.sub_type not in ONLY_LOOK and (ran_unstored(step) or was_interrupted(step))


def _error_type(operation: Operation) -> str:
    return str((operation.error or {}).get("ErrorType"))
