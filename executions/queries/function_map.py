"""The map of a function: its places, how each usually goes, and how many executions are there now."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet

from executions.database import clock
from executions.engine import places as placing
from executions.models import Execution, Operation
from executions.models.tally import PERIODS, OutlineTally
from executions.queries import outlines, places
from executions.queries.outlines import Outline, Place

_SAMPLES = 12  # executions that are read for the places that no ended execution has shown
_USUAL_PERIOD, _FEWEST_USUAL_RUNS = "7d", 5


@dataclass(frozen=True)
class FunctionMap:
    since: datetime
    outline: Outline
    live: Counter[str]  # by place, with `places.NOWHERE`
    failed: Counter[str]

    def undrawn(self, counts: Counter[str]) -> int:
        """Executions at places that the map has no room for."""
        return sum(count for key, count in counts.items() if key != places.NOWHERE and key not in self.outline.places)


def read(function: str, version: str, period: str) -> FunctionMap:
    """An empty version means all of them."""
    now = clock.now()
    since = PERIODS[period].starts(now)[0]
    rows = Execution.objects.filter(function=function, **{"version": version} if version else {})
    live, failed = places.live_counts(rows), places.failure_counts(rows.retained(now), since)
    outline = _tallied(function, version, period)
    _add_samples(outline, rows, live, failed, since)
    return FunctionMap(since, outline, live, failed)


def _tallied(function: str, version: str, period: str) -> Outline:
    since = PERIODS[period].starts(clock.now())[0]
    tallies = OutlineTally.objects.filter(function=function, period=period, starts_at__gte=since).order_by("starts_at")
    outline = Outline()
    for stored in (tallies.filter(version=version) if version else tallies).values_list("outline", flat=True):
        outline.add(Outline.read(stored))
    return outline


def _add_samples(
    outline: Outline, rows: QuerySet[Execution], live: Counter[str], failed: Counter[str], since: datetime
) -> None:
    """Tallies hold only what has ended, and a function's executions may all be asleep for weeks."""
    read: set[Any] = set()
    for key, _ in (live + failed).most_common():
        if len(read) >= _SAMPLES:
            return
        if key in outline.places or key == places.NOWHERE:
            continue
        there = rows.filter(current_place=key).order_by()
        candidates = (
            there.filter(places.WAITING)[:1],
            there.filter(places.FAILED, ended_at__gte=since)[:1],
            rows.filter(token__isnull=False).order_by()[:_SAMPLES],
        )
        new = next(filter(None, (set(some.values_list("id", flat=True)) for some in candidates)), set()) - read
        for sample in outlines.of_executions(dict.fromkeys(new)).values():
            outline.add(sample)
        read |= new


@dataclass(frozen=True)
class Usual:
    runs: int
    p50: timedelta
    p95: timedelta
    slower: bool  # this run has taken longer than 95% of them


def usual(execution: Execution, operation: Operation) -> Usual | None:
    """How long this operation took where it succeeded in the last 7 days, on the same version. None if seldom."""
    if operation.sub_type == "MapIteration":
        return None
    relatives = execution.operations.defer("result", "error")
    parent = relatives.filter(id=operation.parent_id).first()
    if parent and parent.is_wait_for_callback:
        return None
    key = placing.of(operation, lambda operation_id: relatives.filter(id=operation_id).first())
    place: Place | None = _tallied(execution.function, execution.version, _USUAL_PERIOD).places.get(key)
    if place is None or (runs := place.bands.total()) < _FEWEST_USUAL_RUNS:
        return None
    slower = place.is_beyond(0.95, (operation.ended_at or clock.now()) - operation.started_at)
    return Usual(runs, place.percentile(0.5) or timedelta(), place.percentile(0.95) or timedelta(), slower)
