"""Having an execution invoked because of its step's turn."""

import json
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from uuid import UUID

from executions.database import clock, sql
from executions.engine import store, writer
from executions.engine.state import Change, State
from executions.errors import NotFound
from executions.models import Execution, Operation
from executions.models.step_limit import Turn

_TICK = timedelta(microseconds=1)
_ROOM = timedelta(milliseconds=10)  # for 10,000 of those
_READY = """t.function = %s AND t.version = %s AND t.priority = %s
    AND t.ready_at IS NOT NULL AND t.status = 'RUNNING' AND t.token IS NULL"""
_FIRST_OF_THE_OTHERS = f"""{_READY} AND COALESCE((
    SELECT CASE WHEN o.id = t.current_id THEN o.status END FROM {Operation._meta.db_table} o
    WHERE o.execution_id = t.id AND o.id >= t.current_id ORDER BY o.id LIMIT 1), '') <> 'READY'
    ORDER BY t.ready_at LIMIT 1"""
_LAST_BEFORE = f"{_READY} AND t.ready_at < %s ORDER BY t.ready_at DESC LIMIT 1"
_TABLE, _IDLE = Execution._meta.db_table, "t.token IS NULL AND t.ready_at IS NULL"
# The LIMIT makes PostgreSQL look each one up. Given a list, it may keep a plan that reads the whole table.
_IDLE_AMONG_POSTGRES = f"""SELECT {sql.columns(Execution, "t")} FROM json_array_elements_text(%s::json) wanted,
    LATERAL (SELECT * FROM {_TABLE} WHERE id = wanted.value::uuid LIMIT 1) t WHERE {_IDLE}"""
_IDLE_AMONG_SQLITE = f"""SELECT {sql.columns(Execution, "t")} FROM json_each(%s) wanted
    CROSS JOIN {_TABLE} t ON t.id = wanted.value WHERE {_IDLE}"""
_DROP = f"DELETE FROM {Turn._meta.db_table} WHERE id = %s AND state IN ('WAITING', 'CALLED') RETURNING 1"


def wake(execution_ids: Collection[UUID]) -> None:
    """Each goes before its function's other ready executions, in this order, since room is being kept for it.

    One that is being invoked looks for its own called turns, when it has ended at the latest.
    """
    front = cache(_front_of_the_line)
    idle = _neither_ready_nor_invoked(execution_ids)
    for number, execution in enumerate((idle[each] for each in execution_ids if each in idle), 1):
        with suppress(NotFound):
            while _is_suspended(execution):
                ready_at = front(execution.function, execution.version, execution.priority)
                change = Change(State(execution), clock.now())
                change.execution.ready_at = ready_at + number * _TICK
                change.wake()
                if writer.write(change):
                    break
                execution = store.execution(execution.id)


def _neither_ready_nor_invoked(execution_ids: Collection[UUID]) -> dict[UUID, Execution]:
    if not execution_ids:
        return {}
    statement = _IDLE_AMONG_POSTGRES if sql.is_postgres() else _IDLE_AMONG_SQLITE
    found = sql.read(Execution, sql.run(statement, [json.dumps([each.hex for each in execution_ids])]))
    return {execution.id: execution for execution in found}


def _is_suspended(execution: Execution) -> bool:
    return execution.token is None and execution.ready_at is None and not execution.ended and not execution.held_back


def _front_of_the_line(function: str, version: str, priority: int) -> datetime:
    """A `ready_at` behind those that were woken for a turn earlier, and before all the others."""
    now, line = clock.now(), [function, version, priority]
    for other in sql.select(Execution, _FIRST_OF_THE_OTHERS, line):
        if other.ready_at and other.ready_at <= now:
            woken = sql.select(Execution, _LAST_BEFORE, [*line, other.ready_at])
            return (woken[0].ready_at if woken else None) or other.ready_at - _ROOM
    return now - _ROOM


def drop_turn(turn_id: int, execution_id: UUID, operation_id: str) -> bool:
    """Drop a turn that can't be used now. Its step asks again at its next invocation, and has its old place."""
    with suppress(NotFound), store.locked(execution_id, "t.id = %s", operation_id) as change:
        step = change.get(operation_id)
        is_queued = step is not None and step.is_queued
        # An invocation that has yet to record the step's wait would then wait for a turn that is not there.
        if (is_queued or change.execution.token is None) and sql.run(_DROP, [turn_id]):
            if step and is_queued and not change.execution.ended:
                change.edit(step).woke = True
                change.wake()
            return True
    return False
