"""Finding the operation whose failure a handler let through. Pure."""

from collections.abc import Sequence

from executions.engine import paths
from executions.engine.undoing import undo_record
from executions.errors import ErrorObject
from executions.formats import error_names
from executions.models import Operation

_ANY = ("STEP", "CONTEXT", "CALLBACK", "CHAINED_INVOKE")
# The errors in which the SDKs hand a handler an operation's failure, and the types of operation behind each.
_WRAPPERS = {
    "StepError": ("STEP",),
    "WaitForConditionError": ("STEP",),
    "InvokeError": ("CHAINED_INVOKE",),
    "CallbackError": ("CALLBACK", "CONTEXT"),
    "CallbackExternalError": ("CALLBACK", "CONTEXT"),
    "CallbackTimeoutError": ("CALLBACK", "CONTEXT"),
    "CallbackSubmitterError": ("STEP", "CONTEXT"),
    "ChildContextError": _ANY,  # the items of a flat map have no row of their own
    "SerDesError": _ANY,
    "CallableRuntimeError": _ANY,  # the only one in version 1 of the Python SDK
}


def origin(error: ErrorObject, operations: Sequence[Operation]) -> Operation | None:
    """The innermost operation that raised this error, or None if the handler's own code did.

    The message alone can't tell: a handler may catch a step's error and raise its own with the same text, or with none.
    """
    message = error.get("ErrorMessage")
    failed = [row for row in operations if row.finished and row.error and row.error.get("ErrorMessage") == message]
    failed = [row for row in failed if not undo_record.is_undo(row)]  # one outage gives them the same message
    found = None
    while types := _WRAPPERS.get(error_names.short(error.get("ErrorType"))):
        if not (candidates := [row for row in failed if row.type in types]):
            break
        # The last to fail. Where a context failed in the same checkpoint as something in it, the context.
        found = max(candidates, key=lambda row: (row.revision, -row.path.count("/"), row.sequence))
        error = found.error or {}
        failed = [row for row in failed if row is not found and paths.within(row.path, found.path)]
    return found
