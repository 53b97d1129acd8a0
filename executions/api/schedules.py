"""Schedules, and what became of their ticks."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from ninja import Field, Query, Router, Schema, Status

from executions.api import base
from executions.auth.principal import Principal
from executions.formats.exact_json import Json
from executions.models import schedule as models
from executions.presenters import schedules as presenter
from executions.queries.paging import Page
from executions.schedules import backfill, history
from executions.services import schedules

router = Router(tags=["Schedules"])
_CRON = "A cron expression, an interval such as `every 15 min`, or AWS's `cron(…)` or `rate(…)`."
_INPUT = 'Any JSON value. Left out or null, each execution gets `{"time": its tick}`.'
_TIME = "Included. With no offset it is in the schedule's time zone, and a date alone means that whole day."


class Tick(Schema):
    at: datetime
    cause: models.Cause
    outcome: models.Outcome
    execution: UUID | None = Field(description="Null if it started none, or if that is gone.")
    status: str | None = Field(description="The execution's.")
    detail: str
    count: int = Field(description="One MISSED item stands for this many ticks, from `at` to `until`.")
    until: datetime | None


class Schedule(Schema):
    id: UUID
    function: str
    name: str
    source: models.Source = Field(description="Only a `dashboard` one, made there or by this API, can be edited.")
    cron: str
    tz: str
    description: str = Field(description="Its times, in words.")
    overlap: models.Overlap
    input: Json | None
    redacted: bool = Field(description="It has an input, which this API key may not see.")
    status: Literal["ACTIVE", "PAUSED", "NO_WORKER", "FINISHED"]
    paused: bool
    next: datetime | None = Field(description="Null unless it is ACTIVE.")
    upcoming: list[datetime] = Field(description="Its next five times, whatever its status.")
    queued: int
    missed: int = Field(description="Ticks that downtime kept from running, whether or not a backfill ran them later.")
    recent: list[Tick] = Field(description="Oldest first.")
    created_at: datetime


class ScheduleChanges(base.Reasoned):
    cron: str = Field("", description=_CRON, examples=["30 2 * * *"])
    tz: str = Field("UTC", examples=["Europe/Paris"])
    overlap: str = Field("skip", description="If the last run is still going: skip, queue or allow.")
    input: Json | None = Field(None, description=_INPUT)
    name: str | None = Field(None, description="Unique among the function's schedules that were made this way.")

    def options(self) -> dict[str, Any]:
        text = self.input.text if self.input and self.input.text != "null" else None
        values = {"cron": self.cron, "tz": self.tz, "overlap": self.overlap, "input": text, "name": self.name or ""}
        return {field: value for field, value in values.items() if field in self.model_fields_set}


class NewSchedule(ScheduleChanges):
    function: str
    cron: str = Field(description=_CRON, examples=["30 2 * * *"])
    paused: bool = False


class BackfillRange(base.Reasoned):
    since: str = Field(description=_TIME, examples=["2026-03-01"])
    until: str = Field(description=_TIME, examples=["2026-03-31T23:59:59Z"])
    dry_run: bool = False


class Backfill(Schema):
    dry_run: bool
    since: datetime
    until: datetime = Field(description="No later than the present.")
    count: int
    ticks: list[datetime] = Field(description="Those that it queued or, in a dry run, would.")
    already_ran: int = Field(description="Ticks of the range that it leaves alone, because they ran or are queued.")


def _tick(shown: presenter.ShownTick) -> dict[str, Any]:
    return vars(shown.tick) | {"execution": shown.execution, "status": shown.status, "detail": shown.detail}


def _record(who: Principal, row: models.Schedule) -> dict[str, Any]:
    shown = presenter.ShownSchedule(who, row)
    return vars(row) | {
        "description": shown.words,
        "input": Json(row.input) if row.input and who.sees_data else None,
        "redacted": bool(row.input) and not who.sees_data,
        "status": shown.status,
        "paused": row.paused_at is not None,
        "next": shown.next,
        "upcoming": shown.upcoming,
        "queued": shown.queued,
        "missed": shown.missed,
        "recent": [_tick(tick) for tick in shown.recent],
    }


@router.get("/schedules", auth=base.VIEW, response=base.Page[Schedule])
def list_schedules(request: base.Request, paging: Query[base.Paging], function: str = "") -> Any:
    """By function, and then oldest first."""
    rows = schedules.listed(request.auth)
    rows = rows.filter(function=function.strip()) if function.strip() else rows
    return paging.of(rows, ("function", "id"), lambda row: _record(request.auth, row), large=("input",))


@router.post("/schedules", auth=base.OPERATE, response={201: Schedule})
def create_schedule(request: base.Request, body: NewSchedule) -> Any:
    made = schedules.create(request.auth, body.function, body.options(), body.why, paused=body.paused)
    return Status(201, _record(request.auth, made))


@router.get("/schedules/{id}", auth=base.VIEW, response=Schedule)
def get_schedule(request: base.Request, id: str) -> Any:
    return _record(request.auth, schedules.get(request.auth, id))


@router.patch("/schedules/{id}", auth=base.OPERATE, response=Schedule)
def update_schedule(request: base.Request, id: str, body: ScheduleChanges) -> Any:
    """Changes only the fields that are sent. 409 for one that is declared in code or a template."""
    return _record(request.auth, schedules.edit(request.auth, id, body.options(), body.why))


@router.delete("/schedules/{id}", auth=base.OPERATE, response={204: None})
def delete_schedule(request: base.Request, id: str, reason: str = "") -> None:
    """Its executions stay. 409 for one that a live worker's code or template declares."""
    schedules.delete(request.auth, id, reason)


@router.get("/schedules/{id}/ticks", auth=base.VIEW, response=base.Page[Tick])
def list_ticks(request: base.Request, id: str, paging: Query[base.Paging]) -> Any:
    """The latest to be recorded comes first."""
    schedule = schedules.get(request.auth, id)
    page = paging.of(schedule.ticks.all(), "-id")
    shown = presenter.shown_ticks(request.auth, schedule, history.results(schedule, page.items))
    return Page([_tick(tick) for tick in shown], page.next)


@router.post("/schedules/{id}/pause", auth=base.OPERATE, response=Schedule)
def pause_schedule(request: base.Request, id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    return _record(request.auth, schedules.pause(request.auth, id, body.why))


@router.post("/schedules/{id}/resume", auth=base.OPERATE, response=Schedule)
def resume_schedule(request: base.Request, id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    """It goes on from its next time. The ticks of the pause do not run."""
    return _record(request.auth, schedules.resume(request.auth, id, body.why))


@router.post("/schedules/{id}/run", auth=base.OPERATE, response={201: Tick, 200: Tick})
def run_schedule(request: base.Request, id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    """An extra tick, now. 201 if it started an execution; otherwise 200, and `outcome` and `detail` say why not."""
    schedule, tick = schedules.run_now(request.auth, id, body.why)
    (shown,) = presenter.shown_ticks(request.auth, schedule, history.results(schedule, [tick]))
    return Status(201 if tick.outcome == models.Outcome.STARTED else 200, _tick(shown))


@router.post("/schedules/{id}/backfill", auth=base.OPERATE, response=Backfill)
def backfill_schedule(request: base.Request, id: str, body: BackfillRange) -> Any:
    """Queue the ticks of a past range that never ran. They run one at a time, unless `overlap` is allow."""
    who = request.auth
    since, until = backfill.read_range(schedules.get(who, id), body.since, body.until)
    if body.dry_run:
        planned = schedules.preview_backfill(who, id, since, until)
    else:
        planned = schedules.backfill(who, id, since, until, body.why)
    return vars(planned) | {"dry_run": body.dry_run, "count": len(planned.ticks)}


@router.post("/schedules/{id}/clear-queue", auth=base.OPERATE, response=Schedule)
def clear_schedule_queue(request: base.Request, id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    """Drop the ticks that wait to run, which ends a backfill."""
    return _record(request.auth, schedules.clear_queue(request.auth, id, body.why))
