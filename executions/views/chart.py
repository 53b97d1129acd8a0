"""The geometry of the outcomes chart. Lengths are percentages, so the chart fits any width."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from executions.models.tally import PERIODS
from executions.queries import statistics

# From the axis up: what went wrong is at the bottom, where it is easiest to compare.
_SERIES = {"failed": "bad", "timed_out": "warn", "stopped": "plain", "succeeded": "good"}
_LEAST_HEIGHT = 1.0  # one failure among thousands must still show
_LABELS = 6


@dataclass(frozen=True)
class Part:
    outcome: str
    tone: str
    count: int
    top: str = ""
    height: str = ""


@dataclass(frozen=True)
class Bar:
    starts_at: datetime
    parts: list[Part]


@dataclass(frozen=True)
class Chart:
    period: str
    bars: list[Bar]
    ticks: list[int]  # from the top down
    legend: list[Part]
    periods = PERIODS

    @property
    def label(self) -> str:
        return PERIODS[self.period].label

    @property
    def total(self) -> int:
        return sum(part.count for part in self.legend)

    @property
    def times(self) -> list[datetime]:
        return [bar.starts_at for bar in self.bars[:: len(self.bars) // _LABELS]]

    @property
    def time_style(self) -> str:
        return "minute" if self.period.endswith("h") else "date"


def outcomes(functions: Collection[str] | None, period: str) -> Chart:
    buckets = statistics.outcomes(functions, period)
    middle = _round_up(max(bucket.total for bucket in buckets) / 2)
    legend = [Part(name, tone, sum(getattr(bucket, name) for bucket in buckets)) for name, tone in _SERIES.items()]
    return Chart(period, [_bar(bucket, 2 * middle) for bucket in buckets], [2 * middle, middle, 0], legend)


def _round_up(count: float) -> int:
    magnitude = 10 ** int(math.log10(max(1, count)))
    steps = (math.ceil(step * magnitude) for step in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10))
    return next(step for step in steps if step >= count)


def _bar(bucket: statistics.Bucket, ceiling: int) -> Bar:
    parts, top = [], 100.0
    for outcome, tone in _SERIES.items():
        if count := getattr(bucket, outcome):
            height = min(top, max(_LEAST_HEIGHT, 100 * count / ceiling))
            top -= height
            parts.append(Part(outcome, tone, count, f"{top:.1f}%", f"{height:.1f}%"))
    return Bar(bucket.starts_at, parts)
