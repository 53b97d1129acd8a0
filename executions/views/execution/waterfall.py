"""The timeline as it is drawn: a row of bars for each operation, under a lane of invocations."""

from dataclasses import dataclass, field
from datetime import datetime

from executions.auth.principal import Principal
from executions.formats.durations import spoken
from executions.models import Execution, Operation
from executions.presenters import explain_limit, held_back, visibility
from executions.queries import attempts, timeline
from executions.queries.timeline import Gap, Node
from executions.views.execution.address import Address
from executions.views.execution.rows import Bar, More, Painter, Row
from executions.views.execution.scale import Scale

_THINNEST_BAR, _NARROWEST_LABELLED, _BETWEEN_TICKS, _ROOM_FOR_TICK = 0.5, 5, 14, 9  # percent of the axis
_ROUND_SECONDS = (
    0.001,
    0.002,
    0.005,
    0.01,
    0.02,
    0.05,
    0.1,
    0.2,
    0.5,
    1,
    2,
    5,
    10,
    15,
    30,
    60,
    120,
    300,
    600,
    1800,
    3600,
)


@dataclass
class Label:
    x: str
    text: str
    width: str = ""


@dataclass
class Waterfall:
    rows: list[Row | More] = field(default_factory=list)
    lane: list[Bar] = field(default_factory=list)
    crashes: int = 0
    held_back: str = ""
    bands: list[Label] = field(default_factory=list)  # where time is compressed
    ticks: list[Label] = field(default_factory=list)


def draw(who: Principal, execution: Execution, address: Address, selected: list[Operation], now: datetime) -> Waterfall:
    found = timeline.rows(execution, address.folding, selected)
    nodes = [row for row in found if isinstance(row, Node)]
    visibility.conceal_invokes(who, (node.operation for node in nodes))
    painter = Painter(execution, address, nodes, now, who.sees_data)
    painter.limit_places = explain_limit.places(execution, painter.operations.values(), who.functions)
    drawn = Waterfall([painter.row(row) if isinstance(row, Node) else painter.more(row) for row in found])
    bars = [bar for row in drawn.rows if isinstance(row, Row) for bar in row.bars]

    # A page from the middle of a long execution shows its own stretch of time.
    paged = bool(bars) and timeline.key("") in address.folding.pages
    since = min(bar.start for bar in bars) if paged else execution.started_at
    until = max(bar.end for bar in bars) if paged else None
    lane = attempts.lane(execution, until)
    drawn.lane = [bar for bar in painter.lane(lane) if bar.end >= since and bar.start <= (until or bar.start)]
    drawn.held_back = held_back.note(execution)
    drawn.crashes = sum(invocation.error is not None for invocation in lane.invocations)
    for bar in drawn.lane:
        bar.start, bar.end = max(bar.start, since), min(bar.end, until or bar.end)

    moments = [moment for bar in bars + drawn.lane for moment in (bar.start, bar.end)]
    working = [(bar.start, bar.end) for bar in bars if bar.shape == "work"]
    if not any(isinstance(row, Gap) and not row.parent_id for row in found):
        # Steps run in there that are folded away. The handler's own hidden steps are better compressed.
        working += [(bar.start, bar.end) for bar in drawn.lane if bar.shape == "work" and bar.tone != "bad"]
    scale = Scale([since, until or painter.horizon, *moments], working)
    for bar in bars + drawn.lane:
        left = min(scale.percent(bar.start), 100 - _THINNEST_BAR)
        bar.x, bar.width = _percent(left), _percent(max(_THINNEST_BAR, scale.percent(bar.end) - left))
    _label_axis(drawn, scale, execution.started_at)
    return drawn


def _percent(share: float) -> str:
    return f"{share:.2f}%"


def _label_axis(drawn: Waterfall, scale: Scale, zero: datetime) -> None:
    for piece in scale.stretches:
        if piece.compressed:
            length = spoken(piece.seconds) if piece.width >= _NARROWEST_LABELLED else ""
            drawn.bands.append(Label(_percent(piece.left), length, _percent(piece.width)))
            continue
        elapsed = (piece.start - zero).total_seconds()
        step = _round_step(piece.seconds * _BETWEEN_TICKS / piece.width)
        seconds = 0.0
        # A label needs room before the stretch ends.
        while (left := piece.width * seconds / piece.seconds) + _ROOM_FOR_TICK < piece.width:
            text = f"+{spoken(elapsed + seconds)}" if elapsed + seconds else "0"
            if not drawn.ticks or drawn.ticks[-1].text != text:
                drawn.ticks.append(Label(_percent(piece.left + left), text))
            seconds += step


def _round_step(at_least: float) -> float:
    return next((step for step in _ROUND_SECONDS if step >= at_least), at_least)
