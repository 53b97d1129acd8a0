"""Bulk jobs: select and count, then start."""

from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Field, Query, Router, Schema, Status
from pydantic import ConfigDict, field_validator

from executions.api import base, schemas
from executions.auth import lookup
from executions.errors import Invalid
from executions.models.job import JobStatus, Outcome
from executions.services import bulk

router = Router(tags=["Bulk jobs"])
MOST_IDS = 10_000
_RATE = "Executions a second."


class Job(Schema):
    id: UUID
    action: str
    status: JobStatus
    function: str = Field(description="Empty if the selection spans several.")
    total: int = Field(description="The executions that it acts on.")
    left_out: int = Field(description="Selected, but in a status that the action does not apply to.")
    processed: int
    counts: dict[str, int] = Field(description="Items by outcome.")
    halt_reason: str
    reason: str
    options: dict[str, Any]
    rate: float | None
    dry_run: bool
    releases_function: bool
    created_by: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None

    @staticmethod
    def resolve_reason(job: Any, context: dict[str, Any]) -> str:
        """A stop's reason becomes each execution's error."""
        return job.reason if context["request"].auth.sees_data else ""


class JobItem(Schema):
    execution: UUID = Field(validation_alias="execution_id")
    outcome: Outcome
    detail: str


class JobFilters(schemas.Filters):
    # A misspelt filter would select more than was meant.
    model_config = ConfigDict(extra="forbid")

    @field_validator("status", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("*")
    @classmethod
    def _not_blank(cls, value: Any) -> Any:
        if isinstance(value, str | list) and not "".join(value).replace(",", "").strip():
            raise ValueError("It is empty, and would match everything. Leave it out if that is meant")
        return value


class Selection(base.Body):
    action: str = Field(description=f"One of {', '.join(bulk.ACTIONS)}.", examples=["retry"])
    filters: JobFilters | None = Field(None, description="As for the list of executions; `{}` is all of them.")
    executions: list[UUID] | None = Field(None, max_length=MOST_IDS, description="Ids, instead of `filters`.")


class GoAhead(base.Reasoned):
    rate: float | None = Field(None, description=_RATE)


class Confirmation(GoAhead):
    trial: int | None = Field(None, description="Try this many, then wait for a go-ahead.")
    at_once: int = Field(bulk.Pace.at_once, description="Retries that may be under way together.")
    halt_after: int = Field(bulk.Pace.halt_after, description="Failures among twice as many latest outcomes; 0: never.")
    kill: bool = Field(False, description="For stop.")
    children: bool = Field(False, description="For stop.")
    pause_deadline: bool = Field(False, description="For pause.")
    only_retries: bool = Field(False, description="For wake.")
    version: str | None = Field(None, description="For retry.")


@router.post("/jobs", auth=base.OPERATE, response={201: Job})
def draft_job(request: base.Request, body: Selection) -> Any:
    """Fix a selection and count it. Nothing happens until the job is started."""
    who = request.auth
    if (body.filters is None) == (body.executions is None):
        raise Invalid("Give either `filters` or `executions`.")
    selection = body.filters.executions(who) if body.filters else lookup.executions(who).filter(id__in=body.executions)
    return Status(201, bulk.draft(who, body.action.strip().lower().replace("-", "_"), selection))


@router.post("/jobs/{id}/start", auth=base.OPERATE, response=Job)
def start_job(request: base.Request, id: str, body: Confirmation = base.optional(Confirmation)) -> Any:
    options = body.model_dump(include={option for action in bulk.ACTIONS.values() for option in action.options})
    pace = bulk.Pace(body.rate, body.trial, body.at_once, body.halt_after)
    return bulk.start(request.auth, id, body.why, options=options, pace=pace)


@router.post("/jobs/{id}/continue", auth=base.OPERATE, response=Job)
def continue_job(request: base.Request, id: str, body: GoAhead = base.optional(GoAhead)) -> Any:
    """Give the go-ahead to a job that is TRIED or HALTED."""
    return bulk.proceed(request.auth, id, body.why, rate=body.rate)


@router.post("/jobs/{id}/cancel", auth=base.OPERATE, response=Job)
def cancel_job(request: base.Request, id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    return bulk.cancel(request.auth, id, body.why)


@router.get("/jobs", auth=base.VIEW, response=base.Page[Job])
def list_jobs(request: base.Request, paging: Query[base.Paging], status: JobStatus | None = None) -> Any:
    """Those that were started, newest first."""
    rows = bulk.listed(request.auth)
    return paging.of(rows.filter(status=status) if status else rows, "-id")


@router.get("/jobs/{id}", auth=base.VIEW, response=Job)
def get_job(request: base.Request, id: str) -> Any:
    return bulk.get(request.auth, id)


@router.get("/jobs/{id}/items", auth=base.VIEW, response=base.Page[JobItem])
def list_job_items(request: base.Request, id: str, paging: Query[base.Paging], outcome: Outcome | None = None) -> Any:
    """Each execution's outcome, oldest first."""
    rows = bulk.get(request.auth, id).items.all()
    return paging.of(rows.filter(outcome=outcome) if outcome else rows, "execution_id")
