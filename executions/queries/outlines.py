"""An outline: the places that some executions went through, in what order, and how each went. Outlines add up."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from executions.database.rows import build
from executions.engine import paths, places
from executions.models import Operation
from executions.models.tally import Tally

MOST_PLACES = 150
MOST_OPERATIONS = 1000  # of one execution
_COLUMNS = (
    *("execution_id", "id", "parent_id", "name", "type", "sub_type", "status"),
    *("sequence", "path", "started_at", "ended_at", "attempt", "options"),
)
_SHORT_NUMBER = re.compile(r"(?<!\d)\d\d?(?!\d)")


@dataclass
class Place:
    parent: str
    kind: str  # the sub-type, such as Step, Map or WaitForCallback
    label: str
    source: str
    order: int  # the earliest that it came in any execution
    executions: int = 0
    runs: int = 0
    retried: int = 0  # runs that needed another attempt
    bands: Counter[str] = field(default_factory=Counter)  # how long the runs that succeeded took: see Tally
    band_totals: Counter[str] = field(default_factory=Counter)  # in milliseconds
    following: Counter[str] = field(default_factory=Counter)  # the places that were first reached right after this one
    loops_to: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Place") -> None:
        # The later name, so that a place that an erase renamed gets its name back when it runs again.
        self.label = other.label if self.label == other.label else places.generalized(other.label)
        self.source, self.order = other.source or self.source, min(self.order, other.order)
        self.executions += other.executions
        self.runs += other.runs
        self.retried += other.retried
        self.bands.update(other.bands)
        self.band_totals.update(other.band_totals)
        self.following.update(other.following)
        self.loops_to.update(other.loops_to)

    def percentile(self, share: float) -> timedelta | None:
        """The mean of its band, so that a wait that always takes 10 minutes shows as just that."""
        band = self._band_at(share)
        return None if band is None else timedelta(milliseconds=self.band_totals[str(band)] / self.bands[str(band)])

    def is_beyond(self, share: float, took: timedelta) -> bool:
        """Runs in one band count as equal, or half the runs of a steady step would be slower than its p95."""
        band = self._band_at(share)
        return band is not None and took > Tally.middle_of(band + 1)

    def _band_at(self, share: float) -> int | None:
        return Tally.band_at({int(band): count for band, count in self.bands.items()}, share)


@dataclass
class Outline:
    executions: int = 0
    places: dict[str, Place] = field(default_factory=dict)

    def add(self, other: "Outline") -> None:
        self.executions += other.executions
        for key, place in other.places.items():
            if key in self.places or len(self.places) < MOST_PLACES:
                blank = Place(place.parent, place.kind, place.label, place.source, place.order)
                self.places.setdefault(key, blank).add(place)

    def stored(self) -> dict[str, Any]:
        return {"executions": self.executions, "places": {key: vars(place) for key, place in self.places.items()}}

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "Outline":
        return cls(stored["executions"], {key: Place(**place) for key, place in stored["places"].items()})


def of_executions(counted_after: Mapping[UUID, datetime | None]) -> dict[UUID, Outline]:
    """An operation that ended by an execution's time here gives its place and order, but is not counted again."""
    rows = Operation.objects.filter(execution_id__in=counted_after, discarded=False, sequence__lte=MOST_OPERATIONS)
    operations: dict[UUID, list[Operation]] = defaultdict(list)
    for values in rows.values(*_COLUMNS):
        operations[values["execution_id"]].append(build(Operation, dict(values)))
    return {execution_id: _outline(operations[execution_id], after) for execution_id, after in counted_after.items()}


def _outline(operations: Iterable[Operation], counted_after: datetime | None) -> Outline:
    outline, place_of = Outline(int(counted_after is None)), {"": ""}
    sequences: dict[str, list[str]] = defaultdict(list)
    for operation in sorted(operations, key=lambda row: row.sequence):
        if (parent := place_of.get(operation.parent_id)) is None:
            continue
        key = places.within(parent, operation)
        if not operation.is_wait_for_callback:  # whose parts are not shown
            place_of[operation.id] = key
        if key == parent:
            continue
        if key not in outline.places:
            outline.places[key] = _new_place(parent, operation)
        place = outline.places[key]
        if place.label != places.label(operation):
            place.label = places.generalized(place.label)
        if not (counted_after and operation.ended_at and operation.ended_at <= counted_after):
            _count(place, operation, first_end=counted_after is None)
        if not operation.path.rpartition("/")[2].startswith("~"):  # branches have no order among themselves
            sequences[paths.branch(operation.path)].append(key)
    for sequence in sequences.values():
        _link(outline.places, sequence)
    return outline


def _new_place(parent: str, operation: Operation) -> Place:
    label = places.label(operation)
    # An outline outlives its executions, so it keeps no id or address. The 2 of `reminder 2` is neither.
    if places.generalized(label) != _SHORT_NUMBER.sub("#", label):
        label = places.generalized(label)
    kind, source = operation.sub_type or operation.type.title(), operation.option("source") or ""
    order = operation.option("index") if operation.sub_type == "ParallelBranch" else None
    return Place(parent, kind, label, source, operation.sequence if order is None else order)


def _count(place: Place, operation: Operation, *, first_end: bool) -> None:
    place.executions, place.runs = int(first_end), place.runs + 1
    if operation.type == "STEP" and operation.sub_type != "WaitForCondition":  # whose attempts are its checks
        place.retried += operation.attempt > operation.finished
    if operation.status == "SUCCEEDED" and operation.ended_at:
        took = operation.ended_at - operation.started_at
        place.bands[band := str(Tally.band_of(took))] += 1
        place.band_totals[band] += round(took / timedelta(milliseconds=1))


def _link(found: dict[str, Place], sequence: Sequence[str]) -> None:
    times, first_at = Counter(sequence), dict[str, int]()
    furthest = None  # the last new place, so that what follows a loop comes after all of the loop
    for position, key in enumerate(sequence):
        before = sequence[position - 1]
        if key not in first_at:
            if furthest:
                found[furthest].following[key] = 1
            first_at[key], furthest = position, key
        elif first_at[key] <= first_at[before] and times[before] > 1:
            found[before].loops_to[key] = 1
