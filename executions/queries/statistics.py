"""Outcomes and durations, read from the tallies. `functions` is what the caller may see; None for all."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import QuerySet, Sum

from executions.database import clock
from executions.errors import Invalid
from executions.models.tally import PERIODS, Tally

DEFAULT_PERIOD = "24h"
OUTCOMES = ("succeeded", "failed", "timed_out", "stopped")


@dataclass(kw_only=True)
class Counts:
    succeeded: int = 0
    failed: int = 0
    timed_out: int = 0
    stopped: int = 0

    @property
    def total(self) -> int:
        return self.succeeded + self.failed + self.timed_out + self.stopped

    @property
    def success_rate(self) -> float | None:
        """From 0 to 1. A stop is somebody's decision, so it counts neither way."""
        judged = self.total - self.stopped
        return self.succeeded / judged if judged else None


@dataclass(kw_only=True)
class Bucket(Counts):
    starts_at: datetime


@dataclass(kw_only=True)
class Summary(Counts):
    """The percentiles are of successes, from start to end, waits included."""

    bands: Counter[int] = field(default_factory=Counter)

    @property
    def p50(self) -> timedelta | None:
        return self.percentile(0.5)

    @property
    def p95(self) -> timedelta | None:
        return self.percentile(0.95)

    @property
    def p99(self) -> timedelta | None:
        return self.percentile(0.99)

    def percentile(self, share: float) -> timedelta | None:
        band = Tally.band_at(self.bands, share)
        return None if band is None else Tally.middle_of(band)


def period_named(text: str | None) -> str:
    name = (text or "").replace(" ", "").lower() or DEFAULT_PERIOD
    if name not in PERIODS:
        raise Invalid(f"The period must be one of {', '.join(PERIODS)}, not {name[:40]!r}.")
    return name


def outcomes(functions: Collection[str] | None, period: str = DEFAULT_PERIOD) -> list[Bucket]:
    """Every bucket of the period, oldest first."""
    period = period_named(period)
    starts = PERIODS[period].starts(clock.now())
    sums = _tallies(functions, period, starts[0]).values_list("starts_at").annotate(*map(Sum, OUTCOMES))
    found = {start: dict(zip(OUTCOMES, counts, strict=True)) for start, *counts in sums}
    return [Bucket(starts_at=start, **found.get(start, {})) for start in starts]


def by_function(functions: Collection[str] | None, period: str = DEFAULT_PERIOD) -> dict[str, Summary]:
    """Only the functions that had an execution end in the period."""
    period = period_named(period)
    summaries: dict[str, Summary] = defaultdict(Summary)
    for row in _tallies(functions, period, PERIODS[period].starts(clock.now())[0]):
        summary = summaries[row.function]
        for outcome in OUTCOMES:
            setattr(summary, outcome, getattr(summary, outcome) + getattr(row, outcome))
        summary.bands.update({int(band): count for band, count in row.durations.items()})
    return dict(summaries)


def _tallies(functions: Collection[str] | None, period: str, since: datetime) -> QuerySet[Tally]:
    rows = Tally.objects.filter(period=period, starts_at__gte=since)
    return rows if functions is None else rows.filter(function__in=functions)
