"""Running an execution's undos, one after another, each as a step."""

from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any

from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import StepConfig
from aws_durable_execution_sdk_python.exceptions import StepError, SuspendExecution
from aws_durable_execution_sdk_python.identifier import OperationIdentifier
from aws_durable_execution_sdk_python.lambda_service import OperationType
from aws_durable_execution_sdk_python.operation.step import StepOperationExecutor
from aws_durable_execution_sdk_python.retries import RetryPresets

from executions.engine.starting import idempotency_keys
from executions.handlers import Handler, closures, event_loop
from executions.handlers.sdk import mistakes
from executions.handlers.sdk.session import Session
from executions.handlers.sdk.undo_replay import Found
from executions.idempotency import origin
from executions.models import Operation


class UndoNotFound(Exception):
    """Replay did not reach the step, or the step no longer has an undo."""


class FirstStepOnly(Session):
    """For `undo.may_inherit`: the handler may run its first operation if that is a step with an undo, and no other."""

    @property
    def halting(self) -> bool:
        context = self.contexts.get("")
        return super().halting or not (context and context.position == 1 and self.undos.is_in_a_step_of(context))


def handler(undos: list[Operation], found: dict[str, Found], why_not_found: str) -> Handler:
    """It stands in for the function's own handler."""

    def run_all(event: Any, context: Any) -> None:
        context.skipped_ahead = True
        context._set_replay_status_new()
        for undo in undos:
            if step := found.get(undo.option("step")):
                body, config = partial(_run, undo, step), step.declared.config or StepConfig()
            else:
                body, config = partial(_fail, why_not_found), StepConfig(retry_strategy=RetryPresets.none())
            identifier = OperationIdentifier(
                undo.id, undo.sub_type, undo.parent_id, undo.name, operation_type=OperationType.STEP
            )
            with suppress(StepError):  # it is recorded, and the others still run
                StepOperationExecutor(body, config, context.state, identifier, context.logger).process()

    return durable_execution(run_all)


def _fail(message: str, step_context: Any) -> None:
    raise UndoNotFound(message)


def _run(undo: Operation, step: Found, step_context: Any) -> None:
    """What the undo returns is not kept, so it need not be something that can be stored."""
    declared = step.declared
    declared.context.logger = step_context.logger  # its own belongs to the replay, which records nothing
    reset = origin.step_id.set(undo.id)
    try:
        with closures.restored(step.variables):
            returned: Any = declared.function
            if not _is_durable_step(returned):
                returned = returned(step.result) if declared.takes_result else returned()
            if _is_durable_step(returned):
                returned = returned(step_context)
            returned = event_loop.resolve(returned)
    except SuspendExecution:
        raise RuntimeError("An undo is a step, so it cannot use the context for operations of its own.") from None
    finally:
        origin.step_id.reset(reset)
    if mistake := mistakes.never_ran(returned):
        raise TypeError(mistake["ErrorMessage"])
    # Before the undo is recorded, so that a crash in between cannot leave the keys taken.
    idempotency_keys.release_taken_by(undo.execution_id, {undo.option("step")})


def _is_durable_step(value: Any) -> bool:
    """A call to a @durable_step gives a function that has its arguments, and needs only the step's context."""
    return isinstance(value, FunctionType) and hasattr(value, "_original_name")
