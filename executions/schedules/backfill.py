"""Running the ticks of a past range that never ran."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from executions import limits
from executions.engine import clock
from executions.errors import Conflict, Invalid
from executions.models.schedule import TAKEN, Cause, Outcome, Schedule, Tick
from executions.schedules import rows


@dataclass(frozen=True)
class Backfill:
    since: datetime
    until: datetime
    ticks: list[datetime]  # those that it runs
    already_ran: int  # or are queued


def plan(schedule: Schedule, since: datetime, until: datetime) -> Backfill:
    """Both ends are included. The range stops at the present, since later ticks will come by themselves."""
    now, most = clock.now(), limits.SCHEDULE_QUEUE
    if since > until:
        raise Invalid(f"The range ends, at {_said(until)}, before it begins, at {_said(since)}.")
    if since > now:
        raise Invalid(f"The range begins at {_said(since)}, which is in the future.")
    if since.year < 1970:
        raise Invalid("The range can begin in 1970 at the earliest.")
    if schedule.forgotten_until and since <= schedule.forgotten_until:
        known = _said(schedule.forgotten_until)
        raise Invalid(f"It is no longer known which ticks ran up to {known}. Begin the range after that.")
    until = min(until, now)
    times = list(islice(rows.timing_of(schedule).between(since, until), most + 1))
    if len(times) > most:
        raise Invalid(f"The range holds over {most:,} ticks. End it at {_said(times[-2])}, and do the rest afterwards.")
    taken = set(schedule.ticks.filter(outcome__in=TAKEN, at__range=(since, until)).values_list("at", flat=True))
    ticks = [at for at in times if at not in taken]
    return Backfill(since, until, ticks, len(times) - len(ticks))


def enqueue(schedule: Schedule, backfill: Backfill, requested_by: str) -> None:
    """The caller has held the schedule's lock since `plan`, and saves it."""
    if (waiting := rows.queued(schedule).count()) + len(backfill.ticks) > limits.SCHEDULE_QUEUE:
        raise Conflict(f"{waiting:,} ticks are queued already, and a queue holds at most {limits.SCHEDULE_QUEUE:,}.")
    shared = {"cause": Cause.BACKFILL, "outcome": Outcome.QUEUED, "recorded_at": clock.now()}
    ticks = (Tick(schedule=schedule, at=at, requested_by=requested_by, **shared) for at in backfill.ticks)
    Tick.objects.bulk_create(ticks, batch_size=1000)


def _said(moment: datetime) -> str:
    return moment.isoformat(" ", "seconds").replace("+00:00", " UTC")
