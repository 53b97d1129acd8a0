"""Saying how the code differs from what an execution recorded."""

import json

from aws_durable_execution_sdk_python.identifier import OperationIdentifier

from executions.errors import MISMATCH, ErrorObject, error_object
from executions.models import Operation


def error(recorded: Operation | None, asked: OperationIdentifier | str) -> ErrorObject:
    """Its ErrorData is JSON: the operation's id, what was `recorded`, and what the code now `asked` for."""
    was = _describe(recorded.sub_type or recorded.type, recorded.name) if recorded else "another operation"
    now = asked if isinstance(asked, str) else _describe(asked.sub_type, asked.name)
    message = f"The code no longer matches this execution: it recorded {was}, and the code now asks for {now} there."
    data = {"operation": recorded.id if recorded else None, "recorded": was, "asked": now}
    return error_object(MISMATCH, message) | {"ErrorData": json.dumps(data)}


def _describe(kind: str, name: str | None) -> str:
    return f"{kind} {name!r}" if name else f"an unnamed {kind}"
