"""Between the SDK's objects and the engine's."""

import traceback
from typing import Any

from aws_durable_execution_sdk_python import lambda_service as sdk

from executions.engine.checkpoints import wire
from executions.engine.checkpoints.updates import Update
from executions.errors import ErrorObject
from executions.handlers.plumbing import PLUMBING
from executions.models import Operation


def update(sent: sdk.OperationUpdate) -> Update:
    ours = Update(
        id=sent.operation_id,
        type=sent.operation_type._value_,
        action=sent.action._value_,
        parent_id=sent.parent_id or "",
        name=str(sent.name or ""),
        sub_type=str(sent.sub_type or ""),
        payload=sent.payload,
        error=dict(sent.error.to_dict()) if sent.error else None,
    )
    if sent.context_options:
        ours.replay_children = sent.context_options.replay_children
    elif sent.step_options:
        ours.seconds = sent.step_options.next_attempt_delay_seconds
    elif sent.wait_options:
        ours.seconds = sent.wait_options.wait_seconds
    elif callback := sent.callback_options:
        ours.seconds, ours.heartbeat_seconds = callback.timeout_seconds, callback.heartbeat_timeout_seconds
    elif invoke := sent.chained_invoke_options:
        ours.function, ours.tenant_id = str(invoke.function_name), invoke.tenant_id
    return ours


def operation(row: Operation) -> sdk.Operation:
    if row.status != "SUCCEEDED" or row.type == "CALLBACK":
        return sdk.Operation.from_dict(wire.operation(row))
    # Nearly every checkpoint and replay is made of these, so they skip the wire format.
    details: dict[str, Any]
    if row.type == "STEP":
        details = {"step_details": sdk.StepDetails(attempt=row.attempt, result=row.result)}
    elif row.type == "CHAINED_INVOKE":
        details = {"chained_invoke_details": sdk.ChainedInvokeDetails(result=row.result)}
    elif row.type == "CONTEXT":
        details = {"context_details": sdk.ContextDetails(replay_children=row.replay_children, result=row.result)}
    else:
        details = {"wait_details": sdk.WaitDetails(scheduled_end_timestamp=row.due_at or row.ended_at)}
    return sdk.Operation(
        operation_id=row.id,
        operation_type=sdk.OperationType(row.type),
        status=sdk.OperationStatus.SUCCEEDED,
        parent_id=row.parent_id or None,
        name=row.name or None,
        start_timestamp=row.started_at,
        end_timestamp=row.ended_at,
        sub_type=row.sub_type or None,
        **details,
    )


def stack_trace(error: BaseException) -> list[str]:
    """The traceback, with its causes, less the frames of the SDK and of this product."""
    report: traceback.TracebackException | None
    whole = report = traceback.TracebackException.from_exception(error)
    while report:
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(PLUMBING)]
        report = report.__cause__ or report.__context__
    return "".join(whole.format()).splitlines()


def error_object(error: BaseException) -> ErrorObject:
    return {"ErrorType": type(error).__name__, "ErrorMessage": str(error), "StackTrace": stack_trace(error)}
