"""Keeping track of the schedules that miss ticks, so that each run of misses makes one alert."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from executions.database import clock
from executions.models.notice import Incident, Kind
from executions.models.schedule import Cause, Outcome, Schedule, Tick

Reason = Literal["downtime", "no_worker", "refused"]


def note(schedule: Schedule, reason: Reason, since: datetime, count: int = 1) -> None:
    """Opens an incident, unless the schedule has one."""
    now = clock.now()
    incident = Incident(kind=Kind.SCHEDULE_MISSED, subject=str(schedule.id), function=schedule.function)
    incident.since, incident.seen_at, incident.announce_at = since, now, now
    incident.details = {name: getattr(schedule, name) or None for name in ("name", "cron", "tz")}
    incident.details |= {"reason": reason, "count": count}
    Incident.objects.bulk_create([incident], ignore_conflicts=True)


def without_worker(due_before: datetime) -> list[Schedule]:
    """These record no missed tick until a worker has their function again, which may be never."""
    stuck = Schedule.objects.filter(no_worker=True, removed=False, paused_at=None, next_at__lt=due_before)
    return list(stuck.defer("input"))


def is_over(incident: Incident) -> bool:
    schedule_id = UUID(incident.subject)
    started = Tick.objects.filter(schedule=schedule_id, cause=Cause.CLOCK, outcome=Outcome.STARTED)
    return started.filter(at__gte=incident.since).exists() or not Schedule.objects.filter(id=schedule_id, removed=False)
