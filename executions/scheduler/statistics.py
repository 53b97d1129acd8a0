"""Counting ended executions into tallies, so that statistics cost the same however many executions there are."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.db.models import Q

from executions.database import clock, sql
from executions.models import Execution, Installation, Status
from executions.models.tally import ALL_TIME, PERIODS, Tally
from executions.scheduler import outlines

BATCH = 500
ENDING = ("function", "status", "started_at", "ended_at")
_READ = ("function", "version", "durable", "ended_at", "retries", "operation_count")
_PERIODS = PERIODS | ALL_TIME
_COUNTS = ("succeeded", "failed", "timed_out", "stopped")


def tally() -> bool:
    """Count one batch. True if there may be more."""
    if not sql.exists(Execution, "NOT tallied AND ended_at IS NOT NULL", "id"):
        return False
    # One that was retried before its turn waits for its next end: its worker would not know to clear the mark again.
    uncounted = Execution.objects.filter(tallied=False, ended_at__isnull=False)
    if not (ended := list(uncounted.only(*_READ).order_by("id")[:BATCH])):
        return False
    sampled = outlines.sample(ended)  # before any lock is taken, since it reads their operations
    with sql.atomic():
        # One scheduler at a time, since each adds to the same few rows.
        if not Installation.objects.select_for_update(skip_locked=True).first():
            return False
        still_uncounted = uncounted.filter(id__in=[execution.id for execution in ended])
        batch = list(still_uncounted.select_for_update(skip_locked=True).values_list("id", *ENDING))
        counted = {row[0] for row in batch}
        outlines.add((row, sampled[row.id]) for row in ended if row.id in counted and row.id in sampled)
        add(row[1:] for row in batch)
        Execution.objects.filter(id__in=counted).update(tallied=True)
    return len(ended) == BATCH and bool(batch)


def add(endings: Iterable[tuple[Any, ...]]) -> None:
    """Each ending holds the columns of ENDING. Buckets that have left their period are dropped."""
    oldest = {name: period.starts(clock.now())[0] for name, period in _PERIODS.items()}
    # By bucket: counts by status, and by band of duration.
    added: dict[tuple[str, datetime, str], Counter[str | int]] = defaultdict(Counter)
    for function, status, started_at, ended_at in endings:
        marks = [status.lower()] + [Tally.band_of(ended_at - started_at)] * (status == Status.SUCCEEDED)
        for name, period in _PERIODS.items():
            if ended_at >= oldest[name]:
                added[name, period.bucket_of(ended_at), function].update(marks)

    periods, starts, functions = ({key[part] for key in added} for part in range(3))
    stored = Tally.objects.filter(period__in=periods, starts_at__in=starts, function__in=functions)
    known = {(row.period, row.starts_at, row.function): row for row in stored}
    Tally.objects.bulk_create(
        [_sum(key, known.get(key, Tally()), counts) for key, counts in added.items()],
        update_conflicts=True,
        unique_fields=["period", "starts_at", "function"],
        update_fields=[*_COUNTS, "durations"],
    )
    expired = [Q(period=name, starts_at__lt=start) for name, start in oldest.items()]
    Tally.objects.filter(Q(*expired, _connector=Q.OR)).delete()


def _sum(key: tuple[str, datetime, str], before: Tally, counts: Counter[str | int]) -> Tally:
    bands = Counter({str(band): count for band, count in counts.items() if isinstance(band, int)})
    totals = {name: getattr(before, name) + counts[name] for name in _COUNTS}
    totals["durations"] = bands + Counter(before.durations)
    return Tally(period=key[0], starts_at=key[1], function=key[2], **totals)
