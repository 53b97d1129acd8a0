"""Dealing with the ticks that have come. Any number of schedulers may do so at once.

One transaction locks the schedule, moves its `next_at` on, records the tick and starts the execution. So a crash loses
all of that or none of it, and a second scheduler finds nothing left to do.
"""

import logging
from datetime import datetime, timedelta
from itertools import islice
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from executions import limits
from executions.database import clock, sql
from executions.database.outages import OUTAGE
from executions.models import Execution
from executions.models.schedule import TAKEN, Cause, Outcome, Overlap, Schedule, Tick
from executions.schedules import deployed, missed_ticks, rows, starts, timing

logger = logging.getLogger(__name__)
# Ticks that are later than this were missed. It is longer than a frozen scheduler can hold a schedule's lock.
DOWNTIME = timedelta(seconds=10)
MOST_COUNTED = 100_000
_STARTS_AT_ONCE = 20
_AFTER_AN_ERROR = timedelta(seconds=30)


def work() -> bool:
    """The scheduler's periodic task. While nothing is due it costs one read of an index."""
    if not sql.any_due(Schedule, "due_at", clock.now()) or not _due():
        return False
    # After a restart a scheduler may be up before the workers, whose new code may no longer have the schedule.
    deployed.follow_workers()
    return run_due()


def run_due() -> bool:
    """Whether it did anything."""
    worked = False
    for schedule_id in _due():
        try:
            worked |= _visit(schedule_id)
        except OUTAGE:
            raise
        except Exception:
            logger.exception("Could not run the schedule %s", schedule_id)
            Schedule.objects.filter(id=schedule_id).update(due_at=clock.now() + _AFTER_AN_ERROR)
    return worked


def next_due() -> datetime | None:
    """The next tick of any schedule."""
    coming = Schedule.objects.filter(due_at__isnull=False, paused_at=None, next_at__gt=clock.now())
    return coming.order_by("next_at").values_list("next_at", flat=True).first()


def _due() -> list[UUID]:
    """A schedule with a queue stays due, but needs no visit while its last run is still going."""
    now = clock.now()
    last_run = Execution.objects.filter(rows.UNDER_WAY, function=OuterRef("function"), name=OuterRef("last_run"))
    needed = Q(next_at__lte=now, paused_at=None) | Q(overlap=Overlap.ALLOW) | ~Exists(last_run)
    return list(Schedule.objects.filter(needed, due_at__lte=now).order_by("due_at").values_list("id", flat=True))


def _visit(schedule_id: UUID) -> bool:
    due = Schedule.objects.filter(id=schedule_id, due_at__lte=clock.now())
    if (seen := due.first()) is None:
        return False
    # Counting what a long downtime missed takes a while, so it is done before the lock is taken.
    missed, times = _come(seen, clock.now())
    with sql.atomic():
        unchanged = due.filter(revision=seen.revision, next_at=seen.next_at)
        if (schedule := unchanged.select_for_update(skip_locked=True).first()) is None:
            return False
        dequeued = _start_queued(schedule)
        if missed:
            missed.save()
            missed_ticks.note(schedule, "downtime", missed.at, missed.count)
        for at in times:
            if not schedule.ticks.filter(at=at, outcome__in=TAKEN).exists():  # a backfill may have come first
                admit(schedule, Tick(schedule=schedule, at=at, cause=Cause.CLOCK, recorded_at=clock.now()))
        if times:
            schedule.next_at = rows.timing_of(schedule).first_after(times[-1])
        rows.save(schedule)
    return bool(times) or dequeued


def _come(schedule: Schedule, now: datetime) -> tuple[Tick | None, list[datetime]]:
    """The record of the ticks that were missed, and the times to run."""
    if (first := schedule.next_tick) is None or first > now:
        return None, []
    rule = rows.timing_of(schedule)
    # `first` counts even if new time zone data has moved it, or the schedule would never get past it.
    if now - first <= DOWNTIME:
        return None, [first, *rule.between(first + timing.MOMENT, now)]
    latest = rule.latest(first, now) or first
    if (until := rule.latest(first, latest - timing.MOMENT)) is None:
        return None, [latest]
    missed = Tick(schedule=schedule, at=first, until=until, cause=Cause.CLOCK, outcome=Outcome.MISSED, recorded_at=now)
    missed.count = sum(1 for _ in islice(rule.between(first, until), MOST_COUNTED))
    return missed, [latest]


def verdict(schedule: Schedule) -> tuple[Outcome, str]:
    """What `overlap` makes of a tick that comes now and, for a skip, why."""
    if schedule.overlap == Overlap.ALLOW:
        return Outcome.STARTED, ""
    ahead, going = rows.startable(schedule).exclude(cause=Cause.BACKFILL), rows.running(schedule)
    if not going and not ahead.exists():
        return Outcome.STARTED, ""
    # A backfill must not cost the schedule its present ticks, so under "skip" one of them may wait for it.
    if schedule.overlap == Overlap.SKIP and (ahead.exists() or not schedule.last_run_is_backfill):
        return Outcome.SKIPPED, "The last run was still going."
    if ahead.count() >= limits.SCHEDULE_QUEUE:
        return Outcome.SKIPPED, f"{limits.SCHEDULE_QUEUE:,} ticks were already queued."
    return Outcome.QUEUED, ""


def admit(schedule: Schedule, tick: Tick) -> None:
    """Start, queue or skip a new tick. The caller holds the schedule's lock, and saves it."""
    tick.outcome, tick.detail = verdict(schedule)
    if tick.outcome == Outcome.STARTED:
        starts.start(schedule, tick)
    else:
        tick.save()


def _start_queued(schedule: Schedule) -> bool:
    """The oldest first, but a backfill's after the others."""
    together = schedule.overlap == Overlap.ALLOW
    if not together and rows.running(schedule):
        return False
    queue, most = rows.startable(schedule).order_by("at"), _STARTS_AT_ONCE if together else 1
    ticks = list(queue.exclude(cause=Cause.BACKFILL)[:most]) or list(queue[:most])
    for tick in ticks:
        starts.start(schedule, tick)
    return bool(ticks)
