"""The ways the product says no. Each interface turns them into its own kind of reply; the message is for the user."""

from typing import Any

ErrorObject = dict[str, Any]  # Lambda's: ErrorType, ErrorMessage, ErrorData, StackTrace

# The ErrorType of an execution whose code no longer asks for the operations that it recorded.
MISMATCH = "NonDeterministicExecutionError"
# An invocation was cut short with its shared sandbox: by a crash that anyone there may have caused, or to end another.
SHARED_CRASH, NEIGHBOUR_KILLED = "Runtime.SharedSandboxCrashed", "Runtime.NeighbourKilled"
# A sandbox was killed for its memory: by its worker for passing the limit, or by the system.
OUT_OF_MEMORY = "Runtime.OutOfMemory"
# The ErrorType of an execution that was cancelled. Its status is STOPPED.
CANCELLED = "Execution.Cancelled"


def error_object(kind: str, message: str) -> ErrorObject:
    return {"ErrorType": kind, "ErrorMessage": message}


class Refused(Exception):
    http_status = 400
    lambda_name = "InvalidParameterValueException"

    def as_error(self) -> ErrorObject:
        return error_object(self.lambda_name, str(self))


class Invalid(Refused):
    pass


class InvalidPayload(Invalid):
    lambda_name = "InvalidRequestContentException"


class TooLarge(Invalid):
    http_status = 413
    lambda_name = "RequestTooLargeException"


class StaleToken(Invalid):
    def __init__(self) -> None:
        # The SDKs recognise the first three words.
        super().__init__("Invalid checkpoint token: this invocation no longer holds the execution.")


class Forbidden(Refused):
    http_status = 403
    lambda_name = "AccessDeniedException"


class NotFound(Refused):
    http_status = 404
    lambda_name = "ResourceNotFoundException"


class Conflict(Refused):
    http_status = 409
    lambda_name = "ResourceConflictException"


class NameTaken(Conflict):
    lambda_name = "DurableExecutionAlreadyStartedException"


class CallbackClosed(Conflict):
    lambda_name = "CallbackTimeoutException"


class NeedsDecision(Conflict):
    """A retry would repeat a step that may already have had its effect."""

    def __init__(self, message: str, *, after_undo: bool = False) -> None:
        super().__init__(message)
        self.after_undo = after_undo  # its effect is certain: it succeeded, and comes after a step that was undone
