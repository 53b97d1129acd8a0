"""Running a durable handler for one invocation."""

import logging
from collections.abc import Iterable
from typing import Any

from aws_durable_execution_sdk_python import execution as sdk_execution
from aws_durable_execution_sdk_python.operation.invoke import InvokeOperationExecutor
from aws_durable_execution_sdk_python.operation.wait import WaitOperationExecutor
from aws_durable_execution_sdk_python.operation.wait_for_condition import WaitForConditionOperationExecutor

from executions import invoking
from executions.engine.checkpoints.invocation import DryInvocation
from executions.engine.ending import Outcome
from executions.engine.undoing import undo_record
from executions.errors import MISMATCH, StaleToken, error_object
from executions.handlers import Handler
from executions.handlers.sdk import convert, event, in_place, powertools, threads, undo_steps
from executions.handlers.sdk.context import TrackedContext
from executions.handlers.sdk.session import Session
from executions.handlers.sdk.undo_replay import Collector
from executions.models import Execution, Operation, Status

# The decorator looks these names up at each invocation. For any other client than ours they behave as before.
sdk_execution.ExecutionState = event.create_state  # type: ignore[assignment,misc]
sdk_execution.LambdaClient = event.DeferredClient  # type: ignore[assignment,misc]
sdk_execution.DurableContext = TrackedContext  # type: ignore[misc]
sdk_execution.ThreadPoolExecutor = threads.create_executor  # type: ignore[assignment,misc]
# Not a step's. A failed attempt may have used up a stream or an iterator, which only a replay makes anew.
_EXECUTORS_THAT_WAIT: list[Any] = [InvokeOperationExecutor, WaitOperationExecutor, WaitForConditionOperationExecutor]
for _executor in _EXECUTORS_THAT_WAIT:
    _executor.process = in_place.waiting(_executor.process)
# The SDK logs every failed attempt with its error, which is stored already and may hold data that must be purged.
logging.getLogger("aws_durable_execution_sdk_python").setLevel(logging.CRITICAL)


def _note_failure(record: logging.LogRecord) -> bool:
    """The SDK drops a failed handler's traceback, but first logs it. No log handler gets the record."""
    if record.exc_info and (error := record.exc_info[1]) and (current := invoking.current()):
        current.failure = convert.stack_trace(error)
    return False


sdk_execution.logger.addFilter(_note_failure)
sdk_execution.logger.setLevel(logging.ERROR)


def drive(handler: Handler, session: Session, input: str | None, lambda_context: Any) -> Outcome:
    """Raises StaleToken if this invocation has lost the execution."""
    state = session.invocation.state
    if state.execution.undoing:
        return _undo(handler, session, input, lambda_context)
    moved = bool(state.execution.moved_from)
    if moved or session.mismatches.code_has_changed():
        # A live replay would let one branch run its steps before another has met a mismatch.
        operations = state.operations.values()
        trial = replay(handler, state.execution, operations, input, lambda_context, raising_is_a_mismatch=moved)
        if trial.is_mismatch:
            return trial
    return _invoke(handler, session, input, lambda_context)


def replay(
    handler: Handler,
    execution: Execution,
    operations: Iterable[Operation],
    input: str | None,
    lambda_context: Any,
    *,
    raising_is_a_mismatch: bool = True,
) -> Outcome:
    """Run the handler as far as its record goes. No step's body runs and nothing is written."""
    session = Session(DryInvocation(execution, operations), handler, lambda action: action(), draining=lambda: True)
    session.raising_is_a_mismatch = raising_is_a_mismatch
    return _invoke_dry(handler, session, input, lambda_context)


def check_undos(
    handler: Handler, execution: Execution, operations: list[Operation], input: str | None, lambda_context: Any
) -> Outcome:
    """A mismatch if this code could not undo a step that may yet have to be undone. Nothing runs or is written."""
    done = {undo.option("step") for undo in undo_record.current_undos(operations) if undo.status == "SUCCEEDED"}
    steps = [step for step in undo_record.steps_to_undo(operations) if step.id not in done]
    if steps and execution.status != Status.SUCCEEDED:
        collector = Collector(handler, execution, operations, steps)
        _invoke_dry(handler, collector, input, lambda_context)
        found = collector.found()
        if missing := next((step for step in reversed(steps) if step.id not in found), None):
            mismatches = [error for error in collector.problems if error["ErrorType"] == MISMATCH]
            no_undo = collector.mismatches.instead(missing.id, "no undo, though the step had one")
            return Outcome("FAILED", error=mismatches[0] if mismatches else no_undo)
    return Outcome("PENDING")


def _undo(handler: Handler, session: Session, input: str | None, lambda_context: Any) -> Outcome:
    """Replay the handler to find the undos, then run them."""
    state = session.invocation.state
    operations = list(state.operations.values())
    if not (undos := [undo for undo in undo_record.current_undos(operations) if undo.open]):
        inherits = state.execution.continued_from and not undo_record.of_handler(operations)
        return _run_first_step(handler, session, input, lambda_context) if inherits else Outcome("SUCCEEDED")
    collector = Collector(handler, state.execution, operations, [state.operations[u.option("step")] for u in undos])
    replayed = _invoke_dry(handler, collector, input, lambda_context)
    problem = next(filter(None, [*collector.problems, replayed.error]), None)
    why_not_found = "Replay did not find this step's undo. " + (
        f"{problem.get('ErrorType')}: {problem.get('ErrorMessage')}" if problem else "The code may no longer have it."
    )
    return _invoke(undo_steps.handler(undos, collector.found(), why_not_found), session, None, lambda_context)


def _run_first_step(handler: Handler, session: Session, input: str | None, lambda_context: Any) -> Outcome:
    narrowed = undo_steps.FirstStepOnly(session.invocation, handler, session.call, draining=lambda: session.halting)
    _invoke(handler, narrowed, input, lambda_context)
    session.logs += narrowed.logs
    session.unsent += narrowed.unsent
    return Outcome("INTERRUPTED" if session.halting else "SUCCEEDED")


def _invoke_dry(handler: Handler, session: Session, input: str | None, lambda_context: Any) -> Outcome:
    with invoking.scope(invoking.execution_id(), end_dry_replay=session.suspend_between_operations):
        return _invoke(handler, session, input, lambda_context)


def _invoke(handler: Handler, session: Session, input: str | None, lambda_context: Any) -> Outcome:
    powertools.adapt()
    current = invoking.require()
    current.failure = []
    with event.for_handler(handler, session, input) as sent:
        try:
            with threads.reused():
                outcome = _read(handler(sent, lambda_context), current)
        except BaseException as error:
            outcome = _crash(error)
    if session.fenced:
        raise StaleToken
    if session.suspension_of("") and outcome.status != "CRASHED":
        outcome = Outcome("PENDING")
    elif outcome.status == "SUCCEEDED":
        session.check_nothing_is_left("")
    elif outcome.error:
        session.check_nothing_is_left("", f"{outcome.error.get('ErrorType')}: {outcome.error.get('ErrorMessage')}")
    session.contexts.clear()
    return session.outcome or (Outcome("INTERRUPTED") if session.interrupted else outcome)


def _read(reply: Any, current: invoking.Current) -> Outcome:
    status = reply.get("Status") if isinstance(reply, dict) else None
    if status not in ("SUCCEEDED", "FAILED", "PENDING"):
        return Outcome("FAILED", error=_NOT_DURABLE)
    error = reply.get("Error")
    if error is not None and current.failure:
        error = {"StackTrace": current.failure} | error
    return Outcome(status, reply.get("Result"), error)


def _crash(error: BaseException) -> Outcome:
    if isinstance(error, SystemExit):
        return Outcome("CRASHED", error=error_object("Runtime.ExitError", f"The handler called exit({error.code!r})."))
    return Outcome("CRASHED", error=convert.error_object(error))


_NOT_DURABLE = error_object(
    "Runtime.InvalidResponse",
    "The handler is not a durable one: decorate it with @durable_execution, or register it with durable=False.",
)
