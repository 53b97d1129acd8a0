"""Starting, finding and deleting executions."""

from contextlib import nullcontext
from typing import Any

from ninja import Field, Query, Router, Schema, Status
from pydantic import StrictInt

from executions.api import base, schemas
from executions.auth import lookup
from executions.formats.exact_json import Json
from executions.presenters import records
from executions.queries import matching, names
from executions.server import configured, waiting_calls
from executions.services import actions

router = Router(tags=["Executions"])
LONGEST_WAIT = 300
DECIMALS = (
    "The places in the input where a number must stay exact, each as a list of names with null for any item of a list. "
    "The start is refused if the handler would get a float there. The Python client fills this in."
)


class LongPoll(Schema):
    wait: float = Field(0, ge=0, le=LONGEST_WAIT, description="Hold the reply until it ends, or this many seconds.")


class Found(base.Page[schemas.ExecutionSummary]):
    near_matches: list[str] = Field(description="Searches for stored values that differ from `q` only in case.")


class Start(base.Reasoned):
    name: str | None = Field(None, description="Unique within the function. Left out, it is the execution's id.")
    input: Json | None = Field(None, description="Any JSON value. Left out, it is `{}`.")
    tenant_id: str | None = None
    priority: StrictInt | None = Field(None, description="Higher goes first. Left out, it is the function's.")
    start_at: str | None = Field(None, description="Hold it until this time, which must have a zone or an offset.")
    decimals: list[list[str | None]] = Field([], description=DECIMALS)


@router.post(
    "/functions/{name}/executions", auth=base.OPERATE, response={201: schemas.Execution, 200: schemas.Execution}
)
def start_execution(request: base.Request, name: str, poll: Query[LongPoll], body: Start = base.optional(Start)) -> Any:
    """`name` may be `name:version`, `name:alias` or an ARN.

    A duplicate, by name and input or by idempotency key, gets 200 and the first execution.
    """
    who, text = request.auth, body.input.text if body.input else None
    options = body.model_dump(include={"name", "tenant_id", "priority", "start_at", "decimals"})
    with waiting_calls.slot() if poll.wait else nullcontext():
        started = configured.start(who, name, text, reason=body.why, **options)
        execution = started.execution
        if poll.wait and not started.gone:
            execution = waiting_calls.until_outcome(request, execution, poll.wait)
    return Status(201 if started.created else 200, records.execution(execution, who, gone=started.gone))


@router.get("/executions", auth=base.VIEW, response=Found)
def list_executions(
    request: base.Request, filters: Query[schemas.Filters], paging: Query[base.Paging], name: str | None = None
) -> Any:
    """Newest first. `name` keeps those with exactly this name: at most one for each function."""
    who, rows = request.auth, filters.executions(request.auth)
    if name is not None:
        rows = rows.filter(id__in=names.execution_ids(name))
    found = paging.of(rows, "-id", lambda row: records.summary(row, who.sees_data))
    near = matching.near_matches(lookup.executions(who), filters.q or "", sees_data=who.sees_data)
    return {"items": found.items, "next": found.next, "near_matches": near}


@router.get("/executions/{id}", auth=base.VIEW, response=schemas.Execution)
def get_execution(request: base.Request, id: str, poll: Query[LongPoll]) -> Any:
    execution = lookup.execution(request.auth, id)
    if poll.wait and not execution.ended:
        with waiting_calls.slot():
            execution = waiting_calls.until_ended(request, execution, poll.wait)
    return records.execution(execution, request.auth)


@router.get("/functions/{name}/executions/{execution_name}", auth=base.VIEW, response=schemas.Execution)
def get_execution_by_name(request: base.Request, name: str, execution_name: str) -> Any:
    """After `continue_as_new`, the name belongs to the newest execution of the chain."""
    return records.execution(lookup.named(request.auth, name, execution_name), request.auth)


@router.delete("/executions/{id}", auth=base.ADMINISTER, response={204: None})
def delete_execution(request: base.Request, id: str, reason: str = "") -> None:
    """409 unless it has ended."""
    actions.delete(request.auth, id, reason)
