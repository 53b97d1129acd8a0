"""A callback as a plain record, for the admin API."""

from typing import Any

from executions.formats.exact_json import Json
from executions.models import Callback, CallbackStatus
from executions.queries import inbox


def record(row: Callback, *, sees_data: bool, reads_approval: bool) -> dict[str, Any]:
    """What the caller may not see is null."""
    closing = inbox.closing(row) if row.status == CallbackStatus.WAITING else None
    approval = row.approval and {
        "title": row.approval.get("title") if reads_approval else None,
        "details": Json.of(row.approval.get("details") if sees_data else None),
        "answer_schema": Json.of(row.approval.get("schema") if reads_approval else None),
        "group": row.group or None,
    }
    return {
        name: getattr(row, name) for name in ("id", "function", "status", "created_at", "decided_at", "approved")
    } | {
        "name": row.name or None,
        "execution": row.execution_id,
        "execution_name": row.execution.name,
        "operation": row.operation_id,
        "closes_at": closing and closing.at,
        "closes_by": closing and closing.by,
        "approval": approval,
        "decided_by": row.decided_by or None,
        "comment": (sees_data and row.comment) or None,
    }
