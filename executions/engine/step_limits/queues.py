"""Deciding whose turn it is. The turns of one queue are given out under its lock."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from executions.database import clock, sql
from executions.engine.step_limits import wakes
from executions.formats.bounds import Bounds
from executions.models import Execution, Operation, encryption
from executions.models.step_limit import LimitQueue, StepLimit, Turn

TURNS, QUEUES = Turn._meta.db_table, LimitQueue._meta.db_table
# A turn is called this long before the rate has room for it, so that its handler is there in time. It is 0 under a
# test's clock, which skips ahead and so would never reach a moment that a handler waits for.
LEAD_SECONDS = 0.2
lead_seconds = LEAD_SECONDS
# How long room is kept for a called turn whose handler does not come, as when no worker has its function.
KEPT_SECONDS = 5
_CHECK_SECONDS = 1  # between looks for turns whose invocation or execution has ended
_SHORTEST_PAUSE = 0.05  # well within the lead, and long enough that a fast rate's turns are called several at a time
_IDLE_SECONDS = 60
_MOST_CALLED, _MOST_PASSED_OVER, _MOST_DROPPED = 200, 500, 50

# Whether the step or invocation that owns the turn `t` is 'active', 'paused' or 'gone'. A running turn lasts as long as
# its invocation, even after a stop. A step asks for its turn just before its own row is written.
# The step is looked up in the order of the primary key, for the reason given at `store.REPLAYED`.
OWNER_STATUS = f"""COALESCE((SELECT CASE
    WHEN t.state = 'RUNNING' THEN CASE WHEN e.token = t.token THEN 'active' END
    WHEN e.ended_at IS NOT NULL THEN NULL
    WHEN COALESCE((SELECT CASE WHEN o.id = t.operation_id AND NOT o.discarded
                   THEN o.status IN ('STARTED', 'PENDING', 'READY') AND NOT o.abandoned END
                   FROM {Operation._meta.db_table} o
                   WHERE o.execution_id = t.execution_id AND o.id >= t.operation_id ORDER BY o.id LIMIT 1),
                  e.token = t.token)
    THEN CASE WHEN e.status = 'PAUSED' THEN 'paused' ELSE 'active' END END
    FROM {Execution._meta.db_table} e WHERE e.id = t.execution_id), 'gone')"""
_SELECT = f"""SELECT t.id, t.state, t.execution_id, t.operation_id, t.not_before, t.counted_at, {OWNER_STATUS}
    FROM {TURNS} t"""
_UNDER_WAY = f"{_SELECT} WHERE t.queue = %s AND t.state IN ('CALLED', 'RUNNING')"
_NEXT_IN_LINE = (
    f"{_SELECT} WHERE t.queue = %s AND t.state = 'WAITING' ORDER BY t.priority DESC, t.arrived_at, t.id LIMIT %s"
)
_WINDOW = f"""SELECT counted_at FROM {TURNS} WHERE queue = %s AND counted_at > %s
    ORDER BY counted_at DESC LIMIT %s OFFSET %s"""
_USE = f"""SELECT COALESCE(l.rate, l.rate_in_code), COALESCE(l.per, l.per_in_code),
    COALESCE(l.concurrency, l.concurrency_in_code), t.under_way, t.uncounted
    FROM {StepLimit._meta.db_table} l, (
        SELECT COUNT(*) under_way, COUNT(*) - COUNT(counted_at) uncounted FROM {TURNS}
        WHERE queue = %s AND state IN ('CALLED', 'RUNNING')) t
    WHERE l.name = %s"""
_LOCK = f"""INSERT INTO {QUEUES} (id, name, has_waiters, due_at) VALUES (%s, %s, FALSE, 0)
    ON CONFLICT (id) DO UPDATE SET name = excluded.name RETURNING has_waiters, due_at"""


def id_of(name: str, key: str) -> str:
    return encryption.keyed(hashlib.sha256(ascii((name, key)).encode()).hexdigest()[:32])


class TurnRow(NamedTuple):
    id: int
    state: str
    execution_id: UUID
    operation_id: str
    not_before: float
    counted_at: float | None
    owner_status: str


def _read_turns(statement: str, *parameters: object) -> list[TurnRow]:
    return [TurnRow(row[0], row[1], UUID(str(row[2])), *row[3:]) for row in sql.run(statement, parameters)]


@dataclass
class Queue:
    """A queue whose lock this transaction holds."""

    id: str
    name: str
    has_waiters: bool
    due_at: float
    now: float
    called: dict[int, TurnRow] = field(default_factory=dict)  # whose handlers are to be woken, by the turn's id
    to_drop: list[TurnRow] = field(default_factory=list)  # their steps ask again when they are next invoked

    def next_free_moment(self) -> float | None:
        """When a newcomer may begin, if nobody is ahead of it and that is soon. On None, `call_waiters` must decide.

        Other steps wait for the lock meanwhile, so this only counts the turns and does not look for their owners.
        """
        if self.has_waiters or not self.now < self.due_at <= self.now + _CHECK_SECONDS:
            return None  # a queue that is in use must be looked at soon, in case an owner has gone
        ((rate, per, concurrency, under_way, uncounted),) = sql.run(_USE, [self.id, self.name])
        if concurrency is not None and under_way >= concurrency:
            return None
        moments = self._moments(Bounds(rate, per, concurrency), uncounted, 1)
        return moments[0] if moments and moments[0] <= self.now + lead_seconds else None

    def call_waiters(self) -> Bounds:
        """Call as many as there is room for, in order, and note when to look again."""
        (limit,) = sql.select(StepLimit, "t.name = %s", [self.name])
        bounds, under_way = limit.in_force, self._under_way()
        room = _MOST_CALLED if bounds.concurrency is None else min(_MOST_CALLED, bounds.concurrency - len(under_way))
        moments = self._moments(bounds, sum(turn.counted_at is None for turn in under_way), room)
        due = [moment for moment in moments if moment <= self.now + lead_seconds]
        waiters, more = self._next_in_line(len(due))
        for turn, moment in zip(waiters, due, strict=False):
            sql.run(f"UPDATE {TURNS} SET state = 'CALLED', not_before = %s WHERE id = %s", [moment, turn.id])
            self.called[turn.id] = turn
        self.has_waiters = more or len(waiters) > len(due)

        if not self.has_waiters:
            pause = _IDLE_SECONDS if under_way else max(_IDLE_SECONDS, bounds.per)
        elif len(waiters) <= len(due) or len(due) == _MOST_CALLED:
            pause = 0
        elif len(due) < len(moments):
            pause = max(moments[len(due)] - lead_seconds - self.now, min(lead_seconds, _SHORTEST_PAUSE))
        elif len(due) < room:  # the window is full of turns that have yet to say when they began
            pause = bounds.per / 4
        else:  # the next to finish calls the next in line
            pause = _IDLE_SECONDS
        if self.called or any(self.has_waiters or turn.state == "CALLED" for turn in under_way):
            pause = min(pause, _CHECK_SECONDS)
        due_at = self.now + pause
        # Never put off, or a queue in constant use would never be tidied.
        self.due_at = min(due_at, self.due_at) if self.due_at > self.now else due_at
        statement = f"UPDATE {QUEUES} SET has_waiters = %s, due_at = %s WHERE id = %s"
        sql.run(statement, [self.has_waiters, self.due_at, self.id])
        return bounds

    def _under_way(self) -> list[TurnRow]:
        """The turns that take up room. Their handlers change them without this lock, but never add one."""
        turns = []
        for turn in _read_turns(_UNDER_WAY, self.id):
            if turn.owner_status == "gone" and self._retire(turn):
                continue
            turns.append(turn)
            if turn.state == "CALLED":
                if turn.owner_status == "paused" or self.now - turn.not_before >= KEPT_SECONDS:
                    self.to_drop.append(turn)
                elif self.now - turn.not_before >= _CHECK_SECONDS / 2:
                    self.called[turn.id] = turn  # again, since whoever called it may have died before the wake
        return turns

    def _retire(self, turn: TurnRow) -> bool:
        if turn.state == "CALLED":
            return bool(sql.run(f"DELETE FROM {TURNS} WHERE id = %s AND state = 'CALLED' RETURNING 1", [turn.id]))
        # Its body may have begun at any time until its invocation ended.
        statement = f"""UPDATE {TURNS} SET state = 'DONE', execution_id = NULL, counted_at = COALESCE(counted_at, %s)
            WHERE id = %s"""
        sql.run(statement, [clock.now().timestamp(), turn.id])
        return True

    def _next_in_line(self, room: int) -> tuple[list[TurnRow], bool]:
        """One more than there is room for, and whether those that are passed over may hide still others."""
        found = _read_turns(_NEXT_IN_LINE, self.id, room + 1)
        if all(turn.owner_status == "active" for turn in found):
            return found, False
        found = _read_turns(_NEXT_IN_LINE, self.id, room + _MOST_PASSED_OVER)
        Turn.objects.filter(id__in=[turn.id for turn in found if turn.owner_status == "gone"]).delete()
        paused = [turn for turn in found if turn.owner_status == "paused"]
        self.to_drop += paused[:_MOST_DROPPED]
        return [turn for turn in found if turn.owner_status == "active"], len(found) == room + _MOST_PASSED_OVER

    def _moments(self, bounds: Bounds, uncounted: int, wanted: int) -> list[float]:
        """From when each of the next turns may begin, as far as that is known."""
        if bounds.rate is None or wanted <= 0:
            return [self.now] * wanted
        # A turn may begin once fewer than `places` of those before it are within the window.
        places = bounds.rate - uncounted
        if (wanted := min(wanted, places)) <= 0:
            return []
        rows = sql.run(_WINDOW, [self.id, self.now - bounds.per, wanted, places - wanted])
        return [self.now] * (wanted - len(rows)) + [counted_at + bounds.per for (counted_at,) in reversed(rows)]

    def tidy(self, bounds: Bounds) -> None:
        """Forget the turns that have left the window and, after the last, the queue."""
        statement = f"DELETE FROM {TURNS} WHERE queue = %s AND counted_at <= %s AND state = 'DONE'"
        sql.run(statement, [self.id, self.now - bounds.per])
        if not (self.has_waiters or sql.run(f"SELECT 1 FROM {TURNS} WHERE queue = %s LIMIT 1", [self.id])):
            sql.run(f"DELETE FROM {QUEUES} WHERE id = %s", [self.id])


@contextmanager
def locked(queue_id: str, name: str) -> Iterator[Queue]:
    """Not inside another transaction: executions are woken after this one has committed."""
    with sql.atomic():
        ((has_waiters, due_at),) = sql.run(_LOCK, [queue_id, name])
        yield (queue := Queue(queue_id, name, bool(has_waiters), due_at, clock.now().timestamp()))
    wakes.wake(dict.fromkeys(turn.execution_id for turn in queue.called.values()))
    if sum(wakes.drop_turn(turn.id, turn.execution_id, turn.operation_id) for turn in queue.to_drop):
        LimitQueue.objects.filter(id=queue_id).update(due_at=queue.now)


def next_due(*, with_waiters: bool = False) -> datetime | None:
    rows = sql.run(f"SELECT due_at FROM {QUEUES} {'WHERE has_waiters' * with_waiters} ORDER BY due_at LIMIT 1")
    return datetime.fromtimestamp(rows[0][0], UTC) if rows else None


def run_due() -> int:
    """The scheduler's part: look at the queues that are due. Returns how many."""
    statement = f"SELECT id, name FROM {QUEUES} WHERE due_at <= %s ORDER BY due_at LIMIT 100"
    due = sql.run(statement, [clock.now().timestamp()])
    for queue_id, name in due:
        with locked(queue_id, name) as queue:
            if queue.due_at <= queue.now:  # unless another scheduler has just been here
                queue.tidy(queue.call_waiters())
    return len(due)
