"""Reading, locking and saving a schedule's row, and what follows from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q, QuerySet

from executions.database import clock, sql
from executions.errors import NotFound
from executions.models import Execution
from executions.models.schedule import Outcome, Schedule, Tick
from executions.schedules import timing
from executions.schedules.declaration import Declared

# An execution that was stopped may still be running a step.
UNDER_WAY = Q(ended_at=None) | Q(token__isnull=False)
# Older workers may be all that is left for a while: as the newer ones restart, or just after an outage.
BRIEF_ABSENCE = timedelta(minutes=15)


def timing_of(schedule: Schedule) -> timing.Timing:
    return timing.read(schedule.cron, schedule.tz, schedule.starts_at, schedule.ends_at)


def declaration_of(schedule: Schedule) -> Declared:
    values = {field: getattr(schedule, field) for field in Declared.__annotations__}
    dates = {field: value.isoformat() for field, value in values.items() if isinstance(value, datetime)}
    return Declared(**values | dates)  # type: ignore[typeddict-item]


def new(function: str, declared: Declared) -> Schedule:
    now = clock.now()
    schedule = Schedule(id=Execution.new_id(now), function=function, created_at=now)
    define(schedule, declared)
    return schedule


def define(schedule: Schedule, declared: Declared) -> None:
    if schedule.revision and schedule.input != declared["input"]:
        _forget_input(schedule)
    for field, value in declared.items():
        is_date = value and field in ("starts_at", "ends_at")
        setattr(schedule, field, datetime.fromisoformat(str(value)) if is_date else value)
    # A tick that has come but has not been dealt with is still owed, if the new expression has it too.
    now = clock.now()
    schedule.next_at = timing_of(schedule).first_after(min(now, (schedule.next_at or now) - timing.MOMENT))
    schedule.revision += 1


def remove(schedule: Schedule) -> None:
    schedule.removed = True
    _forget_what_is_owed(schedule)
    _forget_input(schedule)


def withdraw(schedule: Schedule) -> None:
    """The workers' code no longer has it. It stops, but keeps its next tick and its queue in case it is soon back."""
    schedule.removed, schedule.withdrawn_at = True, clock.now()
    _forget_input(schedule)


def restore(schedule: Schedule) -> None:
    if schedule.withdrawn_at and clock.now() - schedule.withdrawn_at > BRIEF_ABSENCE:
        _forget_what_is_owed(schedule)
    schedule.removed, schedule.withdrawn_at = False, None


def _forget_what_is_owed(schedule: Schedule) -> None:
    schedule.next_at = None
    queued(schedule).delete()


def _forget_input(schedule: Schedule) -> None:
    schedule.input = None
    schedule.ticks.filter(outcome=Outcome.REFUSED).update(detail="")


@contextmanager
def changing(schedule_id: UUID) -> Iterator[Schedule]:
    """The schedule, locked. It is saved when the block ends."""
    with sql.atomic():
        schedule = locked(schedule_id)
        yield schedule
        save(schedule)


def locked(schedule_id: UUID) -> Schedule:
    for schedule in Schedule.objects.select_for_update().filter(id=schedule_id, removed=False):
        return schedule
    raise NotFound(f"There is no schedule {schedule_id}.")


def save(schedule: Schedule) -> None:
    waiting = not (schedule._state.adding or schedule.no_worker or schedule.removed) and startable(schedule).exists()
    schedule.due_at = clock.now() if waiting else schedule.next_tick
    schedule.save()


def queued(schedule: Schedule) -> "QuerySet[Tick]":
    return schedule.ticks.filter(outcome=Outcome.QUEUED)


def startable(schedule: Schedule) -> "QuerySet[Tick]":
    """A pause holds the ticks that were queued before it. What people ask for during the pause does run."""
    return queued(schedule).filter(recorded_at__gt=schedule.paused_at) if schedule.paused_at else queued(schedule)


def running(schedule: Schedule) -> Execution | None:
    """Its last run, if that is still going."""
    return Execution.objects.filter(UNDER_WAY, function=schedule.function, name=schedule.last_run).first()
