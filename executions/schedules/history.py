"""A schedule's past ticks: how their executions went, and forgetting the oldest."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Max

from executions import limits
from executions.database import clock
from executions.errors import NotFound
from executions.models import ENDED, Execution
from executions.models.schedule import Outcome, Schedule, Tick
from executions.schedules import rows

RECENT = 20
_FORGET_AT_ONCE = 5000


@dataclass(frozen=True)
class Result:
    tick: Tick
    status: str  # its execution's; empty if it has none, or if that is gone and its end is not known
    execution_id: UUID | None  # only while the execution can be opened


def results(schedule: Schedule, ticks: Sequence[Tick]) -> list[Result]:
    executions = Execution.objects.retained(clock.now()).filter(id__in=[tick.execution_id for tick in ticks])
    statuses = dict(executions.values_list("id", "status"))
    return [
        Result(tick, statuses[tick.execution_id], tick.execution_id)
        if tick.execution_id in statuses
        else Result(tick, schedule.last_statuses.get(str(tick.execution_id), ""), None)
        for tick in ticks
    ]


def recent(schedule: Schedule) -> list[Result]:
    """Oldest first."""
    return results(schedule, list(schedule.ticks.exclude(outcome=Outcome.QUEUED).order_by("-id")[:RECENT])[::-1])


def tidy() -> None:
    """A periodic task. It runs many times within the shortest retention, a day."""
    for schedule in Schedule.objects.filter(removed=False).defer("input"):
        with suppress(NotFound):
            _note_statuses(schedule)
            _forget_oldest(schedule)


def _note_statuses(schedule: Schedule) -> None:
    """Otherwise a monthly schedule would show no outcome at all, with its executions kept for two weeks."""
    ended = {str(result.tick.execution_id): result.status for result in recent(schedule) if result.status in ENDED}
    if ended != schedule.last_statuses:
        Schedule.objects.filter(id=schedule.id).update(last_statuses=ended)


def _forget_oldest(schedule: Schedule) -> None:
    past = schedule.ticks.exclude(outcome=Outcome.QUEUED).order_by("-id").values_list("id", flat=True)
    while ids := list(past[limits.SCHEDULE_HISTORY :][:_FORGET_AT_ONCE]):
        with rows.changing(schedule.id) as locked:
            forgotten = Tick.objects.filter(id__in=ids)
            latest = forgotten.filter(outcome=Outcome.STARTED).aggregate(at=Max("at"))["at"]
            locked.forgotten_until = max(filter(None, (latest, locked.forgotten_until)), default=None)
            forgotten.delete()
