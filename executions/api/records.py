"""What is recorded of an execution: operations, history, logs and the audit trail."""

from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Field, Query, Router, Schema

from executions import models
from executions.api import base, schemas
from executions.auth import audit_trail, lookup
from executions.auth.principal import Principal
from executions.errors import NotFound
from executions.formats.exact_json import Json
from executions.presenters import records
from executions.presenters.hidden_invokes import HiddenInvokes
from executions.queries import attempts

router = Router(tags=["Records"])


class Attempt(Schema):
    number: int | None
    outcome: str = Field(description="STARTED, SUCCEEDED, FAILED, CRASHED with its invocation, or INTERRUPTED.")
    started_at: datetime
    ended_at: datetime | None
    error: schemas.Error | None
    by_hand: bool
    retried_at: datetime | None = Field(description="On the first attempt after an operator's retry: when that was.")


class OperationWithAttempts(schemas.Operation):
    attempts: list[Attempt] = Field(description="A step's, oldest first.")


class Event(Schema):
    number: int
    type: str = Field(description="Lambda's event type, such as StepSucceeded.")
    at: datetime
    operation: str | None
    parent: str | None
    name: str | None
    sub_type: str | None
    payload: Json
    error: schemas.Error | None
    details: Json


class LogLine(Schema):
    id: int
    at: datetime
    level: str
    message: str
    operation: str | None
    attempt: int | None


class AuditEntry(Schema):
    id: int
    at: datetime
    actor: str = Field(description="A username, `key:NAME` or `system:…`.")
    access_key_id: str | None = Field(description="Set if the actor is an API key, since names may repeat.")
    action: str
    function: str | None
    execution: UUID | None
    reason: str | None
    details: Json


@router.get("/executions/{id}/operations", auth=base.VIEW, response=base.Page[schemas.Operation])
def list_operations(
    request: base.Request,
    id: str,
    paging: Query[base.Paging],
    status: models.OperationStatus | None = None,
    parent: str | None = None,
    operation: Query[list[str] | None] = None,
) -> Any:
    """In the order of their first checkpoints. `parent` gives one context's, and `operation` those with these ids."""
    asked = {"status": status, "parent_id": parent, "id__in": operation}
    wanted = {name: value for name, value in asked.items() if value}
    execution = lookup.execution(request.auth, id)
    hidden = HiddenInvokes(request.auth, execution)
    return paging.of(
        execution.operations.filter(discarded=False, **wanted),
        ("sequence", "id"),
        lambda row: records.operation(row, request.auth, hidden),
        large=("result", "error"),
    )


@router.get("/executions/{id}/operations/{operation_id}", auth=base.VIEW, response=OperationWithAttempts)
def get_operation(request: base.Request, id: str, operation_id: str) -> Any:
    execution, sees_data = lookup.execution(request.auth, id), request.auth.sees_data
    row = execution.operations.filter(id=operation_id, discarded=False).first()
    if row is None:
        raise NotFound(f"This execution has no operation {operation_id[:80]!r}.")
    tries = attempts.of_steps(execution, [row], errors=True)[row.id] if row.type == "STEP" else []
    shown = [vars(each) | {"error": records.error(each.error) if sees_data else None} for each in tries]
    return records.operation(row, request.auth, HiddenInvokes(request.auth, execution)) | {"attempts": shown}


@router.get("/executions/{id}/history", auth=base.VIEW, response=base.Page[Event])
def list_history(
    request: base.Request, id: str, paging: Query[base.Paging], newest_first: bool = False, after: int = 0
) -> Any:
    """`after` is the number of the last event that the caller has."""
    execution = lookup.execution(request.auth, id)
    hidden = HiddenInvokes(request.auth, execution)
    return paging.of(
        execution.events.filter(number__gt=after),
        "-number" if newest_first else "number",
        lambda row: records.event(row, request.auth, hidden),
        large=("payload", "error"),
    )


@router.get("/executions/{id}/logs", auth=base.VIEW, response=base.Page[LogLine])
def list_logs(
    request: base.Request, id: str, paging: Query[base.Paging], operation: str | None = None, after: int = 0
) -> Any:
    """Oldest first. `operation` gives one step's lines, and `after` is the id of the last line that the caller has."""
    request.auth.require_data()
    rows = lookup.execution(request.auth, id).logs.filter(id__gt=after)
    return paging.of(
        rows.filter(operation_id=operation) if operation else rows,
        "id",
        lambda row: vars(row) | {"operation": row.operation_id or None},
        large=("message",),
    )


def _entry(who: Principal, row: models.AuditEntry) -> records.Record:
    return vars(row) | {
        "function": row.function or None,
        "execution": row.execution_id,
        "reason": audit_trail.reason(who, row) or None,
        "details": Json.of(row.details or {}),
    }


@router.get("/executions/{id}/audit", auth=base.VIEW, response=base.Page[AuditEntry])
def list_execution_audit(request: base.Request, id: str, paging: Query[base.Paging]) -> Any:
    who = request.auth
    return paging.of(
        audit_trail.entries(who, execution_id=lookup.execution(who, id).id), "-id", lambda row: _entry(who, row)
    )


@router.get("/audit", auth=base.ADMINISTER, response=base.Page[AuditEntry])
def list_audit(
    request: base.Request,
    paging: Query[base.Paging],
    function: str = "",
    actor: str = "",
    action: str = "",
    execution: UUID | None = None,
) -> Any:
    """Newest first. Entries outlive their executions."""
    rows = audit_trail.entries(request.auth, function=function, actor=actor, action=action, execution_id=execution)
    return paging.of(rows, "-id", lambda row: _entry(request.auth, row))
