"""The event that a durable handler is called with, and how the SDK gets from it to our session."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python import execution as sdk_execution
from aws_durable_execution_sdk_python import lambda_service as sdk
from aws_durable_execution_sdk_python.state import ExecutionState

from executions.engine.checkpoints import wire
from executions.errors import StaleToken
from executions.handlers import Handler
from executions.handlers.sdk import convert
from executions.handlers.sdk.session import Session
from executions.handlers.sdk.state import DirectState

_SDK_WRAPPER = durable_execution(lambda event, context: None).__code__
# These tokens only find a session. The one that fences an invocation stays out of the event, which may be logged.
_TOKEN_PREFIX = "in-process-"
_sessions: dict[str, Session] = {}


@contextmanager
def for_handler(handler: Handler, session: Session, input: str | None) -> Iterator[Any]:
    execution = session.invocation.execution
    rows = [row for row in session.invocation.state.operations.values() if not row.discarded]
    first = wire.execution_operation(execution, input)
    token, updated = _TOKEN_PREFIX + secrets.token_hex(8), wire.updated_ids(execution, rows)
    _sessions[token] = session
    try:
        if getattr(handler, "__code__", None) is _SDK_WRAPPER:
            # No other decorator will see the event, so the SDK is spared parsing it.
            state = sdk_execution.InitialExecutionState(
                [sdk.Operation.from_dict(first), *map(convert.operation, rows)], ""
            )
            yield sdk_execution.DurableExecutionInvocationInputWithClient(
                execution.arn,
                token,
                state,
                session,  # type: ignore[arg-type]
                updated_operation_ids=updated,
            )
        else:
            yield {
                "DurableExecutionArn": execution.arn,
                "CheckpointToken": token,
                "InitialExecutionState": {
                    "Operations": _as_json([first, *map(wire.operation, rows)]),
                    "NextMarker": "",
                },
                "UpdatedOperationIds": updated,
            }
    finally:
        del _sessions[token]


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_json(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(_as_json, value))
    return round(value.timestamp() * 1000) if isinstance(value, datetime) else value


class DeferredClient:
    """Stands in for LambdaClient until the token shows whose event it is. Ours must never reach for AWS."""

    def __init__(self, client: Any = None) -> None:
        self._client = client

    @classmethod
    def initialize_client(cls) -> "DeferredClient":
        return cls()

    def real(self) -> sdk.LambdaClient:
        return sdk.LambdaClient.initialize_client() if self._client is None else sdk.LambdaClient(self._client)


def create_state(*, service_client: Any, **arguments: Any) -> ExecutionState:
    token = str(arguments["initial_checkpoint_token"])
    if not token.startswith(_TOKEN_PREFIX):
        real = service_client.real() if isinstance(service_client, DeferredClient) else service_client
        return ExecutionState(service_client=real, **arguments)
    if token not in _sessions:
        raise StaleToken
    return DirectState(service_client=_sessions[token], **arguments)
