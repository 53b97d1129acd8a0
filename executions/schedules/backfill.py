"""Running the ticks of a past range that never ran."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from executions import limits
from executions.database import clock
from executions.errors import Conflict, Invalid
from executions.formats import times
from executions.models.schedule import TAKEN, Cause, Outcome, Schedule, Tick
from executions.schedules import rows, timing


@dataclass(frozen=True)
class Backfill:
    since: datetime
    until: datetime
    ticks: list[datetime]  # those that it runs
    already_ran: int  # or are queued


def read_range(schedule: Schedule, since: str, until: str) -> tuple[datetime, datetime]:
    """As people type it, on the schedule's own clock. A date alone means that whole day, and no end means now."""
    now, zone, what = clock.now(), times.zone(schedule.tz), "The end of the range"
    first = times.parse(since, "The start of the range", now, zone)
    if until.strip().lower() in ("", "now"):
        return first, now
    last = times.parse(until, what, now, zone)
    next_midnight = times.parse(until, what, now, zone, end_of_day=True)
    return first, last if next_midnight == last else next_midnight - timing.MOMENT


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
    in_range = list(islice(rows.timing_of(schedule).between(since, until), most + 1))
    if len(in_range) > most:
        raise Invalid(
            f"The range holds over {most:,} ticks. End it at {_said(in_range[-2])}, and do the rest afterwards."
        )
    taken = set(schedule.ticks.filter(outcome__in=TAKEN, at__range=(since, until)).values_list("at", flat=True))
    ticks = [at for at in in_range if at not in taken]
    return Backfill(since, until, ticks, len(in_range) - len(ticks))


def enqueue(schedule: Schedule, backfill: Backfill, requested_by: str) -> None:
    """The caller has held the schedule's lock since `plan`, and saves it."""
    if (waiting := rows.queued(schedule).count()) + len(backfill.ticks) > limits.SCHEDULE_QUEUE:
        raise Conflict(f"{waiting:,} ticks are queued already, and a queue holds at most {limits.SCHEDULE_QUEUE:,}.")
    shared = {"cause": Cause.BACKFILL, "outcome": Outcome.QUEUED, "recorded_at": clock.now()}
    ticks = (Tick(schedule=schedule, at=at, requested_by=requested_by, **shared) for at in backfill.ticks)
    Tick.objects.bulk_create(ticks, batch_size=1000)


def _said(moment: datetime) -> str:
    return moment.isoformat(" ", "seconds").replace("+00:00", " UTC")
