"""The waterfall's time axis. It is linear while steps run and compressed where none does."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, pairwise

_SHORTEST_COMPRESSED_SECONDS = 0.75
_PERCENT_PER_GAP, _PERCENT_FOR_ALL_GAPS = 14, 45


@dataclass(frozen=True)
class Stretch:
    """A piece of the axis; `left` and `width` are percentages."""

    start: datetime
    seconds: float
    compressed: bool
    left: float = 0
    width: float = 0


class Scale:
    def __init__(self, moments: Iterable[datetime], busy: Iterable[tuple[datetime, datetime]]) -> None:
        """`moments` are all that will be drawn, and `busy` the periods among them that must keep their proportions."""
        self.stretches = _placed(_joined(_pieces(sorted(set(moments)), list(busy))))
        self._starts = [stretch.start for stretch in self.stretches]

    def percent(self, moment: datetime) -> float:
        if not self.stretches:
            return 0
        stretch = self.stretches[max(0, bisect_right(self._starts, moment) - 1)]
        share = (moment - stretch.start).total_seconds() / stretch.seconds
        return stretch.left + stretch.width * min(1, max(0, share))


def _pieces(moments: list[datetime], busy: list[tuple[datetime, datetime]]) -> list[Stretch]:
    changes = dict.fromkeys(moments, 0)
    for start, end in busy:
        changes[start] += 1
        changes[end] -= 1
    lengths = [(end - start).total_seconds() for start, end in pairwise(moments)]
    pieces = list(zip(moments, lengths, accumulate(changes.values()), strict=False))
    long = max(_SHORTEST_COMPRESSED_SECONDS, sum(seconds for _, seconds, running in pieces if running) / 4)
    return [Stretch(start, seconds, not running and seconds > long) for start, seconds, running in pieces]


def _joined(pieces: list[Stretch]) -> list[Stretch]:
    joined: list[Stretch] = []
    for piece in pieces:
        if joined and not piece.compressed and not joined[-1].compressed:
            joined[-1] = Stretch(joined[-1].start, joined[-1].seconds + piece.seconds, False)
        else:
            joined.append(piece)
    return joined


def _placed(stretches: list[Stretch]) -> list[Stretch]:
    """Compressed stretches share their part of the width by the logarithm of their length: longer looks longer."""
    weights = [1 + math.log10(1 + piece.seconds) if piece.compressed else piece.seconds for piece in stretches]
    totals = {True: 0.0, False: 0.0}
    for piece, weight in zip(stretches, weights, strict=True):
        totals[piece.compressed] += weight
    gaps = sum(piece.compressed for piece in stretches)
    for_gaps = min(_PERCENT_FOR_ALL_GAPS, _PERCENT_PER_GAP * gaps) if totals[False] else 100
    room = {True: for_gaps, False: 100 - for_gaps}
    placed, left = [], 0.0
    for piece, weight in zip(stretches, weights, strict=True):
        width = room[piece.compressed] * weight / totals[piece.compressed]
        placed.append(Stretch(piece.start, piece.seconds, piece.compressed, left, width))
        left += width
    return placed
