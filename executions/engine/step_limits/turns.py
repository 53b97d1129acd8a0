"""What an invocation does with its steps' turns. After a database error, any of these calls may be repeated.

Its moments are those of `time.monotonic()`. They pass to and from the database as lengths of time, so that any delay
makes a step begin later and count as later, and never the reverse.
"""

import time
from typing import NamedTuple
from uuid import UUID

from executions.database import clock, sql
from executions.engine.step_limits import queues
from executions.engine.step_limits.queues import QUEUES, TURNS
from executions.models import Execution

_EXECUTIONS = Execution._meta.db_table
_ASK = f"""INSERT INTO {TURNS} (queue, state, execution_id, operation_id, token, retries, priority, arrived_at)
    SELECT %s, 'WAITING', id, %s, token, retries, priority, %s FROM {_EXECUTIONS} WHERE id = %s AND token = %s
    RETURNING id, state, priority"""
# For a step that has no turn yet. If it has one, as when a call is repeated, this inserts nothing.
_FIRST_ASK = f"""INSERT INTO {TURNS}
    (queue, state, not_before, operation_id, arrived_at, execution_id, token, retries, priority)
    SELECT %s, %s, %s, %s, %s, e.id, e.token, e.retries, e.priority FROM {_EXECUTIONS} e
    WHERE e.id = %s AND e.token = %s
    AND NOT EXISTS (SELECT 1 FROM {TURNS} WHERE execution_id = %s AND operation_id = %s)"""
# The `||` keeps the database from going through the whole queue for it.
_ASK_AGAIN = f"""UPDATE {TURNS} SET token = %s, retries = %s
    WHERE execution_id = %s AND operation_id = %s AND (state <> 'RUNNING' OR token = %s) AND queue || '' = %s
    RETURNING id, state, priority"""
_TAKE_BACK = f"""UPDATE {TURNS} SET state = 'WAITING' WHERE state = 'CALLED' AND id = (
    SELECT id FROM {TURNS} WHERE queue = %s AND state = 'CALLED'
    AND (priority < %s OR priority = %s AND arrived_at > %s)
    ORDER BY priority, arrived_at DESC LIMIT 1)"""
_ACCEPT = f"""UPDATE {TURNS} SET state = 'RUNNING', token = %s
    WHERE id = %s AND (state = 'CALLED' OR state = 'RUNNING' AND token = %s)
    AND EXISTS (SELECT 1 FROM {_EXECUTIONS} e WHERE e.id = %s AND e.token = %s) RETURNING not_before - """


class Place(NamedTuple):
    """A step in a queue."""

    operation_id: str
    queue: str


class Granted(NamedTuple):
    turn_id: int
    not_before: float


def ask(execution: Execution, place: Place, name: str, waiting_since: float | None) -> Granted | None:
    """Take a turn now, or else join the queue. `waiting_since` is for a step that has had a place in it before."""
    step, token = place.operation_id, execution.token
    if waiting_since is None and _join_waiters(execution, place):
        return None
    with queues.locked(place.queue, name) as queue:
        if waiting_since is None and (granted := _take_free_turn(execution, place, queue)):
            return granted
        # Until the queue is due there is no room, unless this step is one that was called.
        may_have_room = not queue.has_waiters or queue.due_at <= queue.now or waiting_since is not None
        found = sql.run(_ASK_AGAIN, [token, execution.retries, execution.id, step, token, queue.id])
        if not found:
            if not (found := sql.run(_ASK, [queue.id, step, waiting_since or queue.now, execution.id, token])):
                return None  # this invocation has lost its execution, as its next checkpoint will tell it
            if waiting_since:
                # It was too late for its turn. Were it to wait for another, busy workers could make it late for ever.
                sql.run(_TAKE_BACK, [queue.id, found[0][2], found[0][2], waiting_since])
        turn_id, state, _ = found[0]
        if may_have_room:
            queue.call_waiters()
        return accept(execution, turn_id) if queue.called.pop(turn_id, None) or state != "WAITING" else None


def _join_waiters(execution: Execution, place: Place) -> bool:
    """Join a queue that has waiters and no room, in one statement. False if it is not so, or someone has its lock."""
    now, lock = clock.now().timestamp(), "FOR UPDATE SKIP LOCKED" if sql.is_postgres() else ""
    statement = f"""{_FIRST_ASK}
        AND EXISTS (SELECT 1 FROM {QUEUES} WHERE id = %s AND has_waiters AND due_at > %s {lock}) RETURNING 1"""
    return bool(sql.run(statement, [*_first_ask(execution, place, "WAITING", None, now), place.queue, now]))


def _take_free_turn(execution: Execution, place: Place, queue: queues.Queue) -> Granted | None:
    if (moment := queue.next_free_moment()) is None:
        return None
    now, parameter = clock.in_sql()
    statement = f"{_FIRST_ASK} RETURNING id, not_before - {now}"
    rows = sql.run(statement, [*_first_ask(execution, place, "RUNNING", moment, queue.now), parameter])
    return Granted(rows[0][0], time.monotonic() + rows[0][1]) if rows else None


def _first_ask(execution: Execution, place: Place, state: str, not_before: float | None, now: float) -> list[object]:
    step = place.operation_id
    return [place.queue, state, not_before, step, now, execution.id, execution.token, execution.id, step]


def accept(execution: Execution, turn_id: int) -> Granted | None:
    """Take up a turn that has been called. None if it has been taken back."""
    token, (now, parameter) = execution.token, clock.in_sql()
    rows = sql.run(_ACCEPT + now, [token, turn_id, token, execution.id, token, parameter])
    return Granted(turn_id, time.monotonic() + rows[0][0]) if rows else None


def of_execution(execution: Execution) -> dict[Place, int | None]:
    """Its steps that have a place, each with its turn's id if that has been called.

    A turn from before a retry is left out, since it may be dropped at this very moment as that of an ended execution.
    """
    statement = f"""SELECT operation_id, queue, CASE WHEN state = 'CALLED' THEN id END FROM {TURNS}
        WHERE execution_id = %s AND retries = %s AND state <> 'RUNNING'"""
    return {Place(*row[:2]): row[2] for row in sql.run(statement, [execution.id, execution.retries])}


def called(execution_id: UUID) -> dict[Place, int]:
    statement = f"SELECT operation_id, queue, id FROM {TURNS} WHERE execution_id = %s AND state = 'CALLED'"
    return {Place(*row[:2]): row[2] for row in sql.run(statement, [execution_id])}


def is_next(execution_id: UUID, queue_id: str, within: float) -> bool:
    """Whether one of its steps is first in line, in a queue that is due within so many seconds."""
    statement = f"""SELECT 1 FROM {QUEUES} WHERE id = %s AND due_at <= %s AND %s = (SELECT execution_id FROM {TURNS}
        WHERE queue = %s AND state = 'WAITING' ORDER BY priority DESC, arrived_at, id LIMIT 1)"""
    return bool(sql.run(statement, [queue_id, clock.now().timestamp() + within, execution_id, queue_id]))


def note_begun(turn_id: int, counted_at: float) -> None:
    _count(turn_id, counted_at, "WHERE state = 'RUNNING' AND")


def finish(turn_id: int, counted_at: float) -> None:
    _count(turn_id, counted_at, ", state = 'DONE', execution_id = NULL WHERE")


def _count(turn_id: int, counted_at: float, clauses: str) -> None:
    ago, (now, parameter) = time.monotonic() - counted_at, clock.in_sql()
    sql.run(f"UPDATE {TURNS} SET counted_at = {now} - %s {clauses} id = %s", [parameter, ago, turn_id])


def hand_on(turn_id: int, counted_at: float | None, queue_id: str, name: str) -> None:
    """Finish a turn and call the next. One that never began, and so has no `counted_at`, uses none of the rate."""
    with queues.locked(queue_id, name) as queue:
        if counted_at is None:
            sql.run(f"DELETE FROM {TURNS} WHERE id = %s", [turn_id])
        else:
            finish(turn_id, counted_at)
        if queue.has_waiters:
            queue.call_waiters()


def follow_priority(execution: Execution) -> None:
    """In the transaction that changes an execution's priority."""
    its_queues = f"SELECT queue FROM {TURNS} WHERE execution_id = %s"
    if sql.run(f"UPDATE {QUEUES} SET name = name WHERE id IN ({its_queues}) RETURNING 1", [execution.id]):  # locks them
        sql.run(f"UPDATE {TURNS} SET priority = %s WHERE execution_id = %s", [execution.priority, execution.id])
