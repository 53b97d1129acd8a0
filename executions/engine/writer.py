"""Writing a change: all of it or none, and only if the execution's row is as the change found it.

A sandbox first offers the write to its worker, which commits it together with others: see group_commit.py.
"""

from collections import defaultdict
from functools import partial
from typing import Any

from django.db import connection, connections, transaction
from django.db.models import Model

from executions.database import sql
from executions.database.relay import Relayed
from executions.database.rows import build
from executions.engine import hints, nudges, payload_sharing, postgres_writer, statements
from executions.engine.flow import slot_changes
from executions.engine.state import Change
from executions.models import Callback, CallbackStatus, Execution, Status

# A write as a sandbox sends it to its worker: the execution's id, the statement for its row, that statement's
# parameters, and the rows for each insert.
SqliteWrite = tuple[bytes, str, list[Any], dict[str, list[list[Any]]]]


def write(change: Change) -> bool:
    """False if the execution has changed meanwhile or, for a new one, if its name is taken or its premise is false."""
    before, after = change.state.execution, change.execution
    tables: dict[type[Model], list[Model]] = defaultdict(list)
    for row in (*payload_sharing.rows_to_store(change), *_callbacks(change)):
        tables[type(row)].append(row)
    database = connections["default"]
    # A new execution's name may have to wait for another transaction, and a group waits for nothing.
    may_join_a_group = isinstance(database, Relayed) and not database.in_atomic_block and before.revision > 0
    write_tables = postgres_writer.write if database.vendor == "postgresql" else _write_sqlite
    if not write_tables(change, tables, database, may_join_a_group=may_join_a_group):
        return False
    after._state.adding = False
    if _claimable(after) and (before.revision == 0 or not _claimable(before)):
        transaction.on_commit(lambda: hints.send(after.function, after.version))
    if before.token and after.checkpoints == before.checkpoints:  # someone else has written under an invocation
        nudges.after_write(change)
    for child in change.rows:  # an invoke's, inserted with the checkpoint that starts it
        if isinstance(child, Execution) and _claimable(child):
            transaction.on_commit(partial(hints.send, child.function, child.version))
    if after.concurrency_digest:
        slot_changes.after_write(before, after)
    return True


def _claimable(execution: Execution) -> bool:
    return execution.ready_at is not None and execution.token is None and execution.status == Status.RUNNING


def _callbacks(change: Change) -> list[Callback]:
    """The callback table follows the operations, so that no transition can forget to close one."""
    execution, rows = change.execution, []
    for operation in change.operations.values():
        before = change.state.operations.get(operation.id)
        if not operation.callback_id or (operation.finished and before and before.status == operation.status):
            continue
        unanswered = CallbackStatus.WAITING if operation.open and not execution.ended else CallbackStatus.CLOSED
        parent = change.get(operation.parent_id)
        values = {
            "id": operation.callback_id,
            "execution_id": execution.id,
            "function": execution.function,
            "operation_id": operation.id,
            "name": parent.name if parent and parent.is_wait_for_callback else operation.name,
            "status": operation.status if operation.finished else unanswered,
            "created_at": operation.started_at,
            "times_out_at": operation.due_at,
            "closes_at": min(operation.due_at or execution.deadline, execution.deadline),
        }
        rows.append(build(Callback, values | change.callback_fields.get(operation.id, {})))
    return rows


def _write_sqlite(
    change: Change, tables: dict[type[Model], list[Model]], database: Any, *, may_join_a_group: bool
) -> bool:
    inserts = {
        statements.insert_into(model): [[*map(sql.for_sqlite, statements.parameters(row))] for row in tables[model]]
        for model in tables
    }
    prepared = (change.execution.id.bytes, *statements.head(change), inserts)
    if may_join_a_group and database.offer(prepared):
        return True
    with transaction.atomic(savepoint=False):
        return write_sqlite(prepared)


def write_sqlite(prepared: SqliteWrite) -> bool:
    """Call it in a transaction."""
    _, head, parameters, inserts = prepared
    if not sql.run(head, parameters):
        return False
    with connection.cursor() as cursor:
        for insert, rows in inserts.items():
            cursor.executemany(insert, rows)
    return True
