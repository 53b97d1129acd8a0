"""Seeing and answering callbacks."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from ninja import Field, Query, Router, Schema

from executions import models
from executions.api import base
from executions.auth import lookup
from executions.auth.principal import Principal
from executions.engine import callbacks
from executions.formats.exact_json import Json
from executions.presenters import callbacks as presented
from executions.presenters import records
from executions.queries import inbox, names
from executions.services import actions

router = Router(tags=["Callbacks"])


class Approval(Schema):
    title: str | None = Field(
        description="Null, like the schema, if the caller may neither see payloads nor answer it."
    )
    details: Json
    answer_schema: Json = Field(description="The JSON Schema that an approval's `result` must match.")
    group: str | None = Field(description="Only its members may answer.")


class Callback(Schema):
    id: str = Field(description="The id that the handler was given.")
    name: str | None
    status: models.CallbackStatus
    function: str
    execution: UUID
    execution_name: str
    operation: str
    created_at: datetime
    closes_at: datetime | None
    closes_by: Literal["callback", "execution"] | None = Field(description="Whose deadline `closes_at` is.")
    approval: Approval | None = Field(description="Set if `request_approval` made it.")
    decided_at: datetime | None
    decided_by: str | None
    approved: bool | None
    comment: str | None


class CallbackWithInput(Callback):
    input: Json = Field(description="Its execution's.")


class Answer(base.Body):
    comment: str | None = Field(None, description="Why, for the audit trail and an approval's decision.")


class Success(Answer):
    result: Json | None = Field(None, description="Any JSON value. The handler gets its JSON text.")


class GivenError(base.Body):
    type: str | None = None
    message: str | None = None
    data: str | None = None
    stack_trace: list[str] | None = None


class Failure(Answer):
    error: GivenError | None = None


def _record(who: Principal, row: models.Callback) -> records.Record:
    return presented.record(row, sees_data=who.sees_data, reads_approval=who.reads_approval(row))


@router.get("/callbacks", auth=base.SEE_CALLBACKS, response=base.Page[Callback])
def list_callbacks(
    request: base.Request,
    paging: Query[base.Paging],
    execution: UUID | None = None,
    execution_name: str | None = None,
    function: str = "",
    decided: bool = False,
    kind: inbox.Kind | None = None,
) -> Any:
    """The waiting ones, most urgent first; or with `decided` those that were answered, latest first.

    `kind` keeps only the approvals, or only the other callbacks. An approver gets only those that they may answer.
    """
    who = request.auth
    rows = who.scope_callbacks((inbox.decided if decided else inbox.waiting)(who.functions, execution))
    rows = inbox.of_kind(rows, kind) if kind else rows
    if execution_name is not None:
        rows = rows.filter(execution_id__in=names.execution_ids(execution_name))
    return paging.of(
        rows.filter(function=function.strip()) if function.strip() else rows,
        inbox.NEWEST_DECISION_FIRST if decided else inbox.MOST_URGENT_FIRST,
        lambda row: _record(who, row),
        large=("approval",),
    )


@router.get("/callbacks/{id}", auth=base.SEE_CALLBACKS, response=CallbackWithInput)
def get_callback(request: base.Request, id: str) -> Any:
    who = request.auth
    row = lookup.callback(who, id)
    # An approver sees an execution's input only while there is something to decide.
    shows_input = who.sees_data and row.status == models.CallbackStatus.WAITING
    return _record(who, row) | {"input": records.input_of(row.execution) if shows_input else None}


def _as_it_is_now(request: base.Request, answered: models.Callback) -> records.Record:
    return _record(request.auth, callbacks.find(answered.id))


@router.post("/callbacks/{id}/succeed", auth=base.ANSWER, response=Callback)
def succeed_callback(request: base.Request, id: str, body: Success = base.optional(Success)) -> Any:
    """For an approval, `result` is the form's values. 409 once it is closed."""
    result = body.result.text if body.result else None
    return _as_it_is_now(request, actions.succeed_callback(request.auth, id, result, body.comment or ""))


@router.post("/callbacks/{id}/fail", auth=base.ANSWER, response=Callback)
def fail_callback(request: base.Request, id: str, body: Failure = base.optional(Failure)) -> Any:
    """The handler gets an exception or, for an approval, a rejection. 409 once it is closed."""
    given = body.error.model_dump(exclude_none=True) if body.error else {}
    error = {records.ERROR_PARTS[part]: value for part, value in given.items()}
    return _as_it_is_now(request, actions.fail_callback(request.auth, id, error or None, body.comment or ""))


@router.post("/callbacks/{id}/heartbeat", auth=base.ANSWER, response=Callback)
def heartbeat_callback(request: base.Request, id: str) -> Any:
    """Start its heartbeat timeout again. 409 once it is closed."""
    return _as_it_is_now(request, actions.heartbeat_callback(request.auth, id))
