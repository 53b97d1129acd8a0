"""Running a durable handler for one invocation."""

import logging
from collections.abc import Iterable
from typing import Any

from aws_durable_execution_sdk_python import execution as sdk_execution
from aws_durable_execution_sdk_python import lambda_service as sdk

from executions.engine import wire
from executions.engine.ending import Outcome
from executions.engine.invocation import DryInvocation
from executions.errors import StaleToken, error_object
from executions.handlers import Handler
from executions.handlers.identity import origins
from executions.handlers.sdk import convert, threads
from executions.handlers.sdk.context import TrackedContext
from executions.handlers.sdk.session import Session
from executions.handlers.sdk.state import create_state
from executions.models import Execution, Operation

# The decorator looks these names up at each invocation. For any other client than ours they behave as before.
sdk_execution.ExecutionState = create_state  # type: ignore[assignment,misc]
sdk_execution.DurableContext = TrackedContext  # type: ignore[misc]
sdk_execution.ThreadPoolExecutor = threads.create_executor  # type: ignore[assignment,misc]
# The SDK logs every failed attempt with its error, which is stored already and may hold data that must be purged.
logging.getLogger("aws_durable_execution_sdk_python").setLevel(logging.CRITICAL)


class _FailureWatcher(logging.Handler):
    """The SDK drops a failed handler's traceback, but first logs it."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and (error := record.exc_info[1]):
            _last_failure[:] = convert.stack_trace(error)


_last_failure: list[str] = []
sdk_execution.logger.addHandler(_FailureWatcher())
sdk_execution.logger.setLevel(logging.ERROR)
sdk_execution.logger.propagate = False


def drive(handler: Handler, session: Session, input: str | None, lambda_context: Any) -> Outcome:
    """One invocation at a time in a process. Raises StaleToken if this one has lost the execution."""
    state = session.invocation.state
    if state.execution.moved_from:
        # A live replay would let one branch run its steps before another has met a mismatch.
        trial = replay(handler, state.execution, state.operations.values(), input, lambda_context)
        if trial.is_mismatch:
            return trial
    return _invoke(handler, session, input, lambda_context)


def replay(
    handler: Handler, execution: Execution, operations: Iterable[Operation], input: str | None, lambda_context: Any
) -> Outcome:
    """Run the handler as far as its record goes. No step's body runs and nothing is written."""
    session = Session(DryInvocation(execution, operations), lambda action: action(), draining=lambda: True)
    return _invoke(handler, session, input, lambda_context)


def _invoke(handler: Handler, session: Session, input: str | None, lambda_context: Any) -> Outcome:
    execution = session.invocation.execution
    rows = [row for row in session.invocation.state.operations.values() if not row.discarded]
    operations = [sdk.Operation.from_dict(wire.execution_operation(execution, input)), *map(convert.operation, rows)]
    event = sdk_execution.DurableExecutionInvocationInputWithClient(
        durable_execution_arn=execution.arn,
        checkpoint_token="held by the session",
        initial_execution_state=sdk_execution.InitialExecutionState(operations, ""),
        updated_operation_ids=wire.updated_ids(execution, rows),
        service_client=session,  # type: ignore[arg-type]
    )
    session.origins = origins.of_handler(handler)
    _last_failure.clear()
    try:
        with threads.reused():
            outcome = _read(handler(event, lambda_context))
    except BaseException as error:
        outcome = _crash(error)
    if session.fenced:
        raise StaleToken
    if outcome.status == "SUCCEEDED":
        session.note_context_end("")
    elif outcome.error:
        session.note_context_end("", f"{outcome.error.get('ErrorType')}: {outcome.error.get('ErrorMessage')}")
    session.contexts.clear()
    return session.outcome or (Outcome("INTERRUPTED") if session.interrupted else outcome)


def _read(reply: Any) -> Outcome:
    status = reply.get("Status") if isinstance(reply, dict) else None
    if status not in ("SUCCEEDED", "FAILED", "PENDING"):
        return Outcome("FAILED", error=_NOT_DURABLE)
    error = reply.get("Error")
    if error is not None and _last_failure:
        error = {"StackTrace": list(_last_failure)} | error
    return Outcome(status, reply.get("Result"), error)


def _crash(error: BaseException) -> Outcome:
    if isinstance(error, SystemExit):
        return Outcome("CRASHED", error=error_object("Runtime.ExitError", f"The handler called exit({error.code!r})."))
    return Outcome("CRASHED", error=convert.error_object(error))


_NOT_DURABLE = error_object(
    "Runtime.InvalidResponse",
    "The handler is not a durable one: decorate it with @durable_execution, or register it with durable=False.",
)
