import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate

from django.db import models

from executions.models.fields import JsonTextField

# Durations are counted in bands that each end a tenth above the last, so a percentile is right to within 5%.
_BAND_RATIO = 1.1


@dataclass(frozen=True)
class Period:
    """A stretch of time that statistics cover, as so many buckets up to the present one."""

    label: str
    bucket_seconds: int
    buckets: int

    def bucket_of(self, moment: datetime) -> datetime:
        return datetime.fromtimestamp(moment.timestamp() // self.bucket_seconds * self.bucket_seconds, UTC)

    def starts(self, now: datetime) -> list[datetime]:
        """Oldest first."""
        latest = self.bucket_of(now)
        return [latest - timedelta(seconds=self.bucket_seconds * back) for back in reversed(range(self.buckets))]


PERIODS = {
    "1h": Period("hour", 60, 60),
    "24h": Period("24 hours", 1800, 48),
    "7d": Period("7 days", 4 * 3600, 42),
    "30d": Period("30 days", 86400, 30),
}
# For counters that must never go down: one bucket, which starts at the epoch.
ALL_TIME = {"all": Period("all time", 10**10, 1)}


class Tally(models.Model):
    """How one function's executions ended during one bucket of one period. It outlives them."""

    period = models.CharField(max_length=3)
    starts_at = models.DateTimeField()
    function = models.CharField(max_length=140)
    succeeded = models.IntegerField(default=0)
    failed = models.IntegerField(default=0)
    timed_out = models.IntegerField(default=0)
    stopped = models.IntegerField(default=0)
    durations = JsonTextField(default=dict)  # how many of the successes fell in each band

    class Meta:
        constraints = [models.UniqueConstraint(fields=["period", "starts_at", "function"], name="durable_tally")]

    @staticmethod
    def band_of(duration: timedelta) -> int:
        return round(math.log(max(1.0, duration / timedelta(milliseconds=1)), _BAND_RATIO))

    @staticmethod
    def middle_of(band: int) -> timedelta:
        return timedelta(milliseconds=_BAND_RATIO**band)

    @staticmethod
    def band_at(counts_by_band: Mapping[int, int], share: float) -> int | None:
        """The band that holds this percentile."""
        bands, rank = sorted(counts_by_band), share * sum(counts_by_band.values())
        reached = zip(bands, accumulate(counts_by_band[band] for band in bands), strict=True)
        return next((band for band, so_far in reached if so_far >= rank), None)


class OutlineTally(models.Model):
    """What the operations did in the executions of one function version that ended during one bucket."""

    function = models.CharField(max_length=140)
    version = models.CharField(max_length=16)
    period = models.CharField(max_length=3)
    starts_at = models.DateTimeField()
    outline = JsonTextField()  # see queries/outlines.py

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["function", "period", "starts_at", "version"], name="durable_outline")
        ]
        indexes = [models.Index(fields=["period", "starts_at"], name="durable_outline_age")]
