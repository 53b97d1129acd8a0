"""Loading an execution's state, and changing it under its lock.

Locks are taken from parent to child, never the other way.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from executions.database import clock, sql
from executions.database.rows import build
from executions.engine import writer
from executions.engine.state import Change, State
from executions.errors import NotFound
from executions.models import Event, Execution, Operation

# Which operations to load, as a condition on the operation table `t`.
NONE = ""
ALL = "TRUE"
OPEN = "t.status IN ('STARTED', 'PENDING', 'READY') AND NOT t.abandoned AND NOT t.discarded"
# Replay does not enter a finished context unless its result was too large to store.
# The parent is looked up in the order of the primary key, which leaves PostgreSQL no other plan. Given a join or an
# equality, it expects few operations and compares each with every other.
REPLAYED = f"""t.parent_id = '' OR (
    SELECT p.status = 'STARTED' OR p.replay_children OR p.discarded FROM {Operation._meta.db_table} p
    WHERE p.execution_id = t.execution_id AND p.id >= t.parent_id ORDER BY p.id LIMIT 1)"""
# A column for PostgreSQL to return after an execution's own, which saves its invocation a round trip.
SHORT_FIRST_EVENT = f"""(SELECT ARRAY[payload, details] FROM {Event._meta.db_table}
    WHERE execution_id = {Execution._meta.db_table}.id AND number = 1 AND octet_length(payload) <= 4000)"""


def operations(execution: Execution, which: str, *parameters: object) -> list[Operation]:
    if not which or not execution.operation_count:
        return []
    rows = sql.select(Operation, f"t.execution_id = %s AND ({which})", [execution.id, *parameters])
    return sorted(rows, key=lambda operation: operation.sequence)


def outlines(execution: Execution) -> list[Operation]:
    """Every operation that counts, with None for its result: together those can be larger than memory."""
    columns = sql.columns(Operation, payloads=False)
    statement = f"SELECT {columns} FROM {Operation._meta.db_table} WHERE execution_id = %s AND NOT discarded"
    return sorted(sql.read(Operation, sql.run(statement, [execution.id])), key=lambda operation: operation.sequence)


def execution(execution_id: UUID, *, lock: bool = False) -> Execution:
    # On SQLite the transaction already holds the only write lock.
    suffix = " FOR UPDATE" if lock and sql.is_postgres() else ""
    for found in sql.select(Execution, f"t.id = %s{suffix}", [execution_id]):
        if found.purge_at is None or found.purge_at > clock.now():
            return found
    raise no_such_execution(execution_id)


def no_such_execution(execution_id: UUID) -> NotFound:
    return NotFound(f"There is no execution {execution_id}. It may have been deleted or passed its retention.")


def first_event(of: Execution) -> Event:
    """ExecutionStarted, which holds the input."""
    return _event(of, 1)


def with_first_events(rows: list[tuple[Any, ...]]) -> list[Execution]:
    """From rows that end with SHORT_FIRST_EVENT."""
    executions = sql.read(Execution, [row[:-1] for row in rows])
    for each, row in zip(executions, rows, strict=True):
        each.stored_first_event = row[-1]
    return executions


def first_event_of_claim(claimed: Execution) -> Event:
    """Its input and details. They are decoded here, so that a damaged one troubles only its own invocation."""
    if claimed.stored_first_event is None:
        return first_event(claimed)
    fields: list[Any] = [Event._meta.get_field(name) for name in ("payload", "details")]
    stored = zip(fields, claimed.stored_first_event, strict=True)
    return build(
        Event, {"execution_id": claimed.id} | {field.name: field.from_db_value(text) for field, text in stored}
    )


def outcome(of: Execution) -> Event:
    """The event that ended the execution, which holds its result or error."""
    return _event(of, of.last_event)


def _event(of: Execution, number: int) -> Event:
    for event in sql.select(Event, "t.execution_id = %s AND t.number = %s", [of.id, number]):
        return event
    raise no_such_execution(of.id)


@contextmanager
def locked(execution_id: UUID, which: str = OPEN, *parameters: object) -> Iterator[Change]:
    """A change to an execution, written when the block ends without an error."""
    with sql.atomic():
        row = execution(execution_id, lock=True)
        change = Change(State(row, operations(row, which, *parameters)), clock.now())
        yield change
        write_locked(change)


def update(execution_id: UUID, decide: Callable[[Change], None], which: str, *parameters: object) -> None:
    """Like `locked`, in half the round trips when nobody else is writing. `decide` may be called twice."""
    row = execution(execution_id)
    decide(change := Change(State(row, operations(row, which, *parameters)), clock.now()))
    if not writer.write(change):
        with locked(execution_id, which, *parameters) as change:
            decide(change)


def write_locked(change: Change) -> None:
    if not writer.write(change):
        raise RuntimeError(f"Execution {change.execution.id} changed while it was locked.")
