"""Arranging a function's places as its program is: in sequence, side by side, in loops and inside contexts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from executions.queries.function_map import FunctionMap

_KINDS = {
    "ChainedInvoke": "invoke",
    "ParallelBranch": "branch",
    "RunInChildContext": "context",
    "WaitForCallback": "callback",
    "WaitForSignal": "signal",
    "WaitForCondition": "condition",
}


@dataclass(frozen=True)
class Box:
    place: str
    kind: str
    name: str
    source: str
    live: int
    failed: int
    runs: int
    reached: float | None  # the share of executions that came here
    reach_changes: bool  # that share is not the one of the place before it or around it
    runs_each: float | None  # in one of those executions
    retry_rate: float | None  # None unless it is a step
    p50: timedelta | None
    p95: timedelta | None
    inside: list["Block"]
    shape: Literal["box"] = "box"


@dataclass(frozen=True)
class Group:
    """A loop has one lane. The lanes of a fork run together, or are alternatives."""

    shape: Literal["loop", "fork"]
    lanes: list[list["Block"]]


Block = Box | Group


def blocks(found: FunctionMap) -> list[Block]:
    return _Layout(found).inside("")


def boxes(sequence: Sequence[Block]) -> Iterator[Box]:
    """Those of one context, in program order."""
    for block in sequence:
        if isinstance(block, Box):
            yield block
        else:
            for lane in block.lanes:
                yield from boxes(lane)


class _Layout:
    def __init__(self, found: FunctionMap) -> None:
        self._map, self._places = found, found.outline.places
        self._children: dict[str, list[str]] = defaultdict(list)
        for key in sorted(self._places, key=lambda key: (self._places[key].order, -self._places[key].runs, key)):
            self._children[self._places[key].parent].append(key)
        self._later: dict[str, set[str]] = {}  # all that comes after a place

    def inside(self, parent: str) -> list[Block]:
        finished: list[str] = []
        for key in self._children[parent]:
            self._visit(key, finished)
        return self._sequence(finished[::-1])

    def _visit(self, key: str, finished: list[str]) -> None:
        """Depth first, the busiest way first. Where executions disagree on an order, the rarer one is dropped."""
        if key in self._later:
            return
        self._later[key] = later = set()
        following = self._places[key].following
        for other in sorted(following.keys() & self._places.keys(), key=lambda other: (-following[other], other)):
            self._visit(other, finished)
            if other in finished:
                later |= {other} | self._later[other]
        finished.append(key)

    def _sequence(self, keys: list[str]) -> list[Block]:
        """`keys` is in program order. It is cut wherever all before the cut leads to all after it."""
        result: list[Block] = []
        start, after_all = 0, set(keys)
        for end, key in enumerate(keys, 1):
            after_all &= self._later[key]
            if len(after_all) == len(keys) - end:
                result += self._part(keys[start:end])
                start = end
        return self._with_loops(result)

    def _part(self, keys: list[str]) -> list[Block]:
        lanes: list[set[str]] = []
        for key in keys:
            reach = {key} | (self._later[key] & set(keys))
            lanes = [lane for lane in lanes if not lane & reach] + [reach.union(*(x for x in lanes if x & reach))]
        if len(lanes) == 1:  # one place, or ways that cross and so cannot be drawn side by side
            return [self._box(key) for key in keys]
        lanes.sort(key=lambda lane: min((self._places[key].order, -self._places[key].runs, key) for key in lane))
        return [Group("fork", [self._sequence([key for key in keys if key in lane]) for lane in lanes])]

    def _with_loops(self, sequence: list[Block]) -> list[Block]:
        at = {box.place: position for position, block in enumerate(sequence) for box in boxes([block])}
        spans = {
            (at[target], at[key])
            for key in at
            for target in self._places[key].loops_to
            # One that stays inside a fork was drawn in its lane.
            if target in at and (at[target] < at[key] or (target == key and isinstance(sequence[at[key]], Box)))
        }
        result: list[Block] = []
        position = 0
        while position < len(sequence):
            last = -1
            while reach := [end for start, end in spans if position <= start <= max(last, position) and end > last]:
                last = max(reach)
            result.append(Group("loop", [sequence[position : last + 1]]) if last >= 0 else sequence[position])
            position = max(last, position) + 1
        return result

    def _box(self, key: str) -> Box:
        place = self._places[key]
        total, kind = self._map.outline.executions, _KINDS.get(place.kind, place.kind.lower())
        parent = self._places.get(place.parent)
        before = [other.executions for other in self._places.values() if key in other.following]
        return Box(
            place=key,
            kind=kind,
            name=place.label,
            source=place.source,
            live=self._map.live[key],
            failed=self._map.failed[key],
            runs=place.runs,
            reached=min(1.0, place.executions / total) if total and place.executions else None,
            reach_changes=place.executions not in (*before, parent.executions if parent else total),
            runs_each=place.runs / place.executions if place.executions else None,
            retry_rate=place.retried / place.runs if kind == "step" and place.runs else None,
            p50=place.percentile(0.5),
            p95=place.percentile(0.95),
            inside=self.inside(key),
        )
