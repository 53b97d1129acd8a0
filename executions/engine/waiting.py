"""Waiting for executions to end. One thread polls for all waiters of a process, so they hold no connection."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db import connection

from executions.database import clock, sql
from executions.database.outages import OUTAGE, drop_connection, reconnecting
from executions.engine import store
from executions.engine.signaling import chains
from executions.models import Execution

_SHORTEST_POLL, _LONGEST_POLL = 0.0005, 0.2
_LINGER_SECONDS = 5
_CHUNK = 500
_TABLE = Execution._meta.db_table


@dataclass(eq=False)
class _Waiter:
    execution_id: UUID
    abandoned: Callable[[], bool]
    since: float = field(default_factory=time.monotonic)
    seen_at: float = field(default_factory=time.monotonic)  # when its execution was last known to exist
    done: threading.Event = field(default_factory=threading.Event)
    ended_row: tuple[Any, ...] | None = None  # as it is stored


_waiters: set[_Waiter] = set()
_changed = threading.Condition()
_poller: threading.Thread | None = None


def count() -> int:
    return len(_waiters)


def until_ended(
    execution_id: UUID, timeout: float | None = None, abandoned: Callable[[], bool] = lambda: False
) -> Execution:
    """The execution once it has ended, or as it is when the time is up or the caller has `abandoned` the wait.

    Raises NotFound if it is deleted.
    """
    global _poller
    if getattr(connection, "pool", None) and not connection.in_atomic_block:
        connection.close()
    waiter = _Waiter(execution_id, abandoned)
    with _changed:
        _waiters.add(waiter)
        if _poller is None or not _poller.is_alive():
            _poller = threading.Thread(target=_poll, name="durable-waiting", daemon=True)
            _poller.start()
        _changed.notify()
    try:
        waiter.done.wait(timeout)
    finally:
        with _changed:
            _waiters.discard(waiter)
    # Decoded on this thread, so that a row that cannot be decrypted troubles no other waiter.
    for ended in sql.read(Execution, [waiter.ended_row] if waiter.ended_row else []):
        if ended.purge_at is None or ended.purge_at > clock.estimate():
            return ended
    with reconnecting():
        return store.execution(execution_id)


def until_outcome(
    execution_id: UUID, timeout: float | None = None, abandoned: Callable[[], bool] = lambda: False
) -> Execution:
    """Like `until_ended`, but it follows `continue_as_new`, and returns the latest execution of the chain."""
    began = time.monotonic()
    execution = until_ended(execution_id, timeout, abandoned)
    while execution.continued_as:
        with reconnecting():
            earlier, execution = execution, chains.latest(execution)
        left = None if timeout is None else timeout - (time.monotonic() - began)
        if execution is earlier or execution.ended or abandoned() or (left is not None and left <= 0):
            break
        execution = until_ended(execution.id, left, abandoned)
    return execution


def _poll() -> None:
    global _poller
    while True:
        with _changed:
            if not _changed.wait_for(lambda: _waiters, _LINGER_SECONDS):
                _poller = None
                break
            # A young execution is likely to end soon; an old one can stand a slower answer.
            youngest = time.monotonic() - max(waiter.since for waiter in _waiters)
            if _changed.wait(min(max(youngest / 20, _SHORTEST_POLL), _LONGEST_POLL)):
                time.sleep(_SHORTEST_POLL)
            waiters = list(_waiters)
        try:
            for first in range(0, len(waiters), _CHUNK):
                _release_ended(waiters[first : first + _CHUNK])
        except OUTAGE:
            drop_connection()
            time.sleep(_LONGEST_POLL)
    connection.close()


def _release_ended(waiters: list[_Waiter]) -> None:
    among, ids = f"id IN ({', '.join(['%s'] * len(waiters))})", [waiter.execution_id for waiter in waiters]
    rows = sql.run(f"SELECT id, {sql.columns(Execution)} FROM {_TABLE} WHERE {among} AND ended_at IS NOT NULL", ids)
    ended = {UUID(str(row[0])): row[1:] for row in rows}
    deleted: set[UUID] = set()
    if (now := time.monotonic()) - min(waiter.seen_at for waiter in waiters) >= _LONGEST_POLL:
        rows = sql.run(f"SELECT id FROM {_TABLE} WHERE {among}", ids)
        deleted = set(ids) - {UUID(str(row[0])) for row in rows}
        for waiter in waiters:
            waiter.seen_at = now
    with _changed:
        for waiter in waiters:
            waiter.ended_row = ended.get(waiter.execution_id)
            if waiter.ended_row or waiter.execution_id in deleted or waiter.abandoned():
                _waiters.discard(waiter)
                waiter.done.set()
