"""Every action on a schedule: checked against the role, made under the schedule's lock, and audited.

`shown` is the schedule's `state` as a dialog showed it. The action is refused if that has changed since.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import IntegrityError
from django.db.models import QuerySet

from executions.auth import audit
from executions.auth.principal import Permission, Principal
from executions.database import clock, sql
from executions.engine import functions
from executions.errors import Conflict, Invalid, NotFound
from executions.formats import payloads
from executions.models.schedule import Cause, Schedule, Source, Tick
from executions.schedules import backfill as backfilling
from executions.schedules import declaration, rows, starts, ticks
from executions.services.previews import Changed

Id = UUID | str
EDITABLE = ("cron", "tz", "overlap", "input", "name")


def listed(who: Principal) -> QuerySet[Schedule]:
    who.require(Permission.VIEW)
    return who.scope(Schedule.objects.filter(removed=False))


def get(who: Principal, schedule_id: Id) -> Schedule:
    with suppress(ValueError, Schedule.DoesNotExist):
        return listed(who).get(id=UUID(str(schedule_id).strip()))
    raise NotFound(f"There is no schedule {str(schedule_id)[:40]!r}.")


@contextmanager
def _audited(
    who: Principal, action: str, schedule_id: Id, reason: str, shown: str | None
) -> Iterator[tuple[Schedule, dict[str, Any]]]:
    """The locked schedule, and the audit entry's details."""
    who.require(Permission.OPERATE)
    reason, details = payloads.reason(reason), dict[str, Any]()
    with rows.changing(get(who, schedule_id).id) as schedule:
        if shown not in (None, schedule.state):
            raise Changed
        yield schedule, details
        schedule.revision += 1
        _record(who, action, schedule, reason, **details)


def _record(who: Principal, action: str, schedule: Schedule, reason: str, **details: Any) -> None:
    about = {"schedule": str(schedule.id), "cron": schedule.cron, "tz": schedule.tz} | details
    audit.record(who, f"{action}_schedule", None, function=schedule.function, reason=reason, **about)


def create(
    who: Principal, function: str, options: Mapping[str, Any], reason: str = "", *, paused: bool = False, id: str = ""
) -> Schedule:
    """`options` holds `cron` and any others of EDITABLE. A form gives the `id`, so that sending it twice makes one."""
    name, qualifier = functions.split(function)
    who.require(Permission.OPERATE, name)
    if qualifier:
        raise Invalid(f"A schedule starts its function's newest version, so write {name!r} with no {qualifier!r}.")
    functions.resolve(name)
    schedule = rows.new(name, declaration.checked(**options, source=Source.DASHBOARD.value))
    with suppress(ValueError):
        schedule.id = UUID(id)
    if paused:
        schedule.paused_at, schedule.paused_by = clock.now(), who.name
    schedule.due_at = schedule.next_tick
    _require_a_tick(schedule)
    starts.rehearse(schedule)
    try:
        with sql.atomic():
            schedule.save(force_insert=True)
            _record(who, "create", schedule, payloads.reason(reason))
    except IntegrityError:
        if Schedule.objects.filter(id=schedule.id).exists():
            raise Conflict("This form has already made its schedule. Look for it in the list.") from None
        raise _name_taken(schedule) from None
    return schedule


def edit(
    who: Principal, schedule_id: Id, changes: Mapping[str, Any], reason: str = "", shown: str | None = None
) -> Schedule:
    try:
        with _audited(who, "edit", schedule_id, reason, shown) as (schedule, details):
            if schedule.declared:
                raise Conflict(f"This schedule is declared in the function's {schedule.source}. Change it there.")
            before = {field: getattr(schedule, field) for field in EDITABLE}
            rows.define(schedule, declaration.checked(**before | dict(changes), source=schedule.source))
            details["changed"] = [field for field in EDITABLE if getattr(schedule, field) != before[field]]
            if {"cron", "tz"} & set(details["changed"]):
                _require_a_tick(schedule)
            if "input" in details["changed"]:
                starts.rehearse(schedule)
    except IntegrityError:
        raise _name_taken(schedule) from None
    return schedule


def _require_a_tick(schedule: Schedule) -> None:
    if rows.timing_of(schedule).first_after(clock.now()) is None:
        raise Invalid(f"{schedule.cron!r} has no time left in the future.")


def _name_taken(schedule: Schedule) -> Conflict:
    return Conflict(f"{schedule.function} already has a schedule named {schedule.name!r}.")


def may_delete(schedule: Schedule) -> bool:
    """A declared one would come straight back, unless its function has gone from the workers."""
    return not schedule.declared or schedule.no_worker


def delete(who: Principal, schedule_id: Id, reason: str = "", shown: str | None = None) -> None:
    with sql.atomic():
        with _audited(who, "delete", schedule_id, reason, shown) as (schedule, _):
            if not may_delete(schedule):
                where = f"the function's {schedule.source}"
                raise Conflict(f"This schedule is declared in {where}. Remove it there, or pause it here.")
            rows.remove(schedule)
        if not schedule.declared:
            schedule.delete()


def pause(who: Principal, schedule_id: Id, reason: str = "", shown: str | None = None) -> Schedule:
    """Pausing again holds what was queued during the pause too."""
    with _audited(who, "pause", schedule_id, reason, shown) as (schedule, _):
        schedule.paused_at, schedule.paused_by = clock.now(), who.name
    return schedule


def resume(who: Principal, schedule_id: Id, reason: str = "", shown: str | None = None) -> Schedule:
    """The ticks of the pause do not run, and do not count as missed."""
    with _audited(who, "resume", schedule_id, reason, shown) as (schedule, _):
        if schedule.paused_at:
            schedule.paused_at, schedule.paused_by = None, ""
            schedule.next_at = rows.timing_of(schedule).first_after(clock.now())
    return schedule


def run_now(who: Principal, schedule_id: Id, reason: str = "", shown: str | None = None) -> tuple[Schedule, Tick]:
    """An extra tick, even during a pause. `overlap` applies to it as to any other."""
    with _audited(who, "run", schedule_id, reason, shown) as (schedule, details):
        now = clock.now()
        # The fraction of a second keeps it from standing in for one of the schedule's own ticks.
        at = now.replace(microsecond=now.microsecond or 1)
        tick = Tick(schedule=schedule, at=at, cause=Cause.RUN_NOW, recorded_at=now, requested_by=who.name)
        ticks.admit(schedule, tick)
        details["outcome"] = tick.outcome.lower()
    return schedule, tick


def preview_backfill(who: Principal, schedule_id: Id, since: datetime, until: datetime) -> backfilling.Backfill:
    who.require(Permission.OPERATE)
    return backfilling.plan(get(who, schedule_id), since, until)


def backfill(
    who: Principal, schedule_id: Id, since: datetime, until: datetime, reason: str = "", shown: str | None = None
) -> backfilling.Backfill:
    with _audited(who, "backfill", schedule_id, reason, shown) as (schedule, details):
        planned = backfilling.plan(schedule, since, until)
        backfilling.enqueue(schedule, planned, who.name)
        details.update(since=since.isoformat(), until=planned.until.isoformat(), ticks=len(planned.ticks))
    return planned


def clear_queue(who: Principal, schedule_id: Id, reason: str = "", shown: str | None = None) -> Schedule:
    """The queued ticks never ran, so a later backfill can still run them."""
    with _audited(who, "clear_queue_of", schedule_id, reason, shown) as (schedule, details):
        details["ticks"] = rows.queued(schedule).delete()[0]
    return schedule
