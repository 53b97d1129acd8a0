"""Having an execution invoked because of its step's turn."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from uuid import UUID

from executions.engine import clock, sql, store, writer
from executions.engine.state import Change, State
from executions.errors import NotFound
from executions.models import Execution
from executions.models.step_limit import Turn

_TICK = timedelta(microseconds=1)
_FIRST_READY = """t.function = %s AND t.version = %s AND t.priority = %s
    AND t.ready_at IS NOT NULL AND t.status = 'RUNNING' AND t.token IS NULL ORDER BY t.ready_at LIMIT 1"""
_DROP = f"DELETE FROM {Turn._meta.db_table} WHERE id = %s AND state IN ('WAITING', 'CALLED') RETURNING 1"


def wake(execution_ids: Collection[UUID]) -> None:
    """Each goes before its function's other ready executions, in this order, since room is being kept for it.

    One that is being invoked looks for its own called turns, when it has ended at the latest.
    """
    front = cache(_front_of_the_line)
    for number, execution_id in enumerate(execution_ids):
        with suppress(NotFound):
            while _is_suspended(execution := store.execution(execution_id)):
                ready_at = front(execution.function, execution.version, execution.priority)
                change = Change(State(execution), clock.now())
                change.execution.ready_at = ready_at - (len(execution_ids) - number) * _TICK
                change.wake()
                if writer.write(change):
                    break


def _is_suspended(execution: Execution) -> bool:
    return execution.token is None and execution.ready_at is None and not execution.ended and not execution.held_back


def _front_of_the_line(function: str, version: str, priority: int) -> datetime:
    first = sql.select(Execution, _FIRST_READY, [function, version, priority])
    return min([clock.now(), *(execution.ready_at for execution in first if execution.ready_at)])


def send_away(turn_id: int, execution_id: UUID, operation_id: str) -> bool:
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
