"""A schedule and its ticks, as the pages and the admin API show them."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice
from uuid import UUID

from django.db.models import Sum

from executions.auth.principal import Principal
from executions.database import clock
from executions.formats import times
from executions.models.schedule import Outcome, Schedule, Tick
from executions.schedules import history, rows, ticks, timing

UPCOMING = 5
# An execution's status, or else the tick's outcome: (label, tone, icon)
_LOOKS = {
    "SUCCEEDED": ("Succeeded", "good", "succeeded"),
    "FAILED": ("Failed", "bad", "failed"),
    "TIMED_OUT": ("Timed out", "bad", "clock"),
    "STOPPED": ("Stopped", "plain", "stopped"),
    "RUNNING": ("Running", "info", "running"),
    "PAUSING": ("Pausing", "wait", "paused"),
    "PAUSED": ("Paused", "wait", "paused"),
    "QUEUED": ("Queued", "wait", "hourglass"),
    "STARTED": ("Ran", "plain", "check"),
    "SKIPPED": ("Skipped", "warn", "arrow-right"),
    "MISSED": ("Missed", "warn", "alert"),
    "REFUSED": ("Not started", "bad", "alert"),
}


def words(rule: timing.Timing, tz: str) -> str:
    text = f"{rule.words} ({tz})" if rule.follows_zone else rule.words
    text += f", from {in_zone(rule.starts_at, tz)}" if rule.starts_at else ""
    return text + (f", until {in_zone(rule.ends_at, tz)}" if rule.ends_at else "")


def in_zone(moment: datetime, tz: str) -> str:
    """On the schedule's own clock. The zone's abbreviation tells apart the hour that the clocks repeat."""
    local = moment.astimezone(times.zone(tz))
    return f"{local:%a} {local.day} {local:%b %Y, %H:%M}{f':{local:%S}' if local.second else ''} {local:%Z}"


@dataclass(frozen=True)
class ShownTick:
    tick: Tick
    status: str | None
    execution: UUID | None
    detail: str
    time: str

    @property
    def look(self) -> tuple[str, str, str]:
        label, tone, icon = _LOOKS[self.status or self.tick.outcome]
        if self.tick.outcome == Outcome.MISSED:
            label = f"{self.tick.count:,}{'+' * (self.tick.count >= ticks.MOST_COUNTED)} missed"
        return label, tone, icon


def shown_ticks(who: Principal, schedule: Schedule, results: list[history.Result]) -> list[ShownTick]:
    return [
        ShownTick(
            result.tick,
            result.status or None,
            result.execution_id,
            _detail(who, schedule, result),
            in_zone(result.tick.at, schedule.tz),
        )
        for result in results
    ]


def _detail(who: Principal, schedule: Schedule, result: history.Result) -> str:
    tick = result.tick
    if tick.outcome == Outcome.MISSED and tick.until:
        last = f" The last of them was {in_zone(tick.until, schedule.tz)}." if tick.count > 1 else ""
        return f"No scheduler{' or worker' * schedule.declared} was running.{last}"
    if tick.outcome == Outcome.STARTED and not result.execution_id:
        return "Its execution has been deleted or has passed its retention."
    if tick.outcome == Outcome.REFUSED and not (who.sees_data and tick.detail):
        return "The function did not accept the start."
    return tick.detail


@dataclass
class ShownSchedule:
    who: Principal
    row: Schedule

    @cached_property
    def words(self) -> str:
        return words(rows.timing_of(self.row), self.row.tz)

    @property
    def status(self) -> str:
        if self.row.paused_at:
            return "PAUSED"
        return "NO_WORKER" if self.row.no_worker else "ACTIVE" if self.row.next_at else "FINISHED"

    @cached_property
    def upcoming(self) -> list[datetime]:
        """For one that is paused, or has no worker, the times at which it would tick."""
        return list(islice(rows.timing_of(self.row).after(clock.now()), UPCOMING))

    @property
    def upcoming_in_zone(self) -> list[tuple[datetime, str]]:
        return [(moment, in_zone(moment, self.row.tz)) for moment in self.upcoming]

    @property
    def next(self) -> datetime | None:
        return self.upcoming[0] if self.status == "ACTIVE" and self.upcoming else None

    @cached_property
    def recent(self) -> list[ShownTick]:
        return shown_ticks(self.who, self.row, history.recent(self.row))

    @cached_property
    def queued(self) -> int:
        return rows.queued(self.row).count()

    @cached_property
    def missed(self) -> int:
        """In all the downtimes that its history holds."""
        return self.row.ticks.filter(outcome=Outcome.MISSED).aggregate(total=Sum("count"))["total"] or 0

    @property
    def state(self) -> str:
        return self.row.state
