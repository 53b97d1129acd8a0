"""Writing a change: all of it or none, and only if the execution's row is as the change found it.

On PostgreSQL that is one statement, so one round trip, and no lock is held while this process runs.
A sandbox first offers the write to its worker, which commits it together with others: see group_commit.py.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import msgspec
from django.db import connection, connections, transaction
from django.db.models import Model
from psycopg.types.json import Json

from executions.database import sql
from executions.database.relay import Relayed
from executions.database.rows import build
from executions.engine import hints, nudges, payload_sharing
from executions.engine.flow import slot_changes
from executions.engine.state import Change
from executions.models import Callback, CallbackStatus, Execution, LogLine, Operation, Status
from executions.models.fields import DigestField, ExactTextField, JsonTextField
from executions.models.signal import Signal

_EXECUTIONS = Execution._meta.db_table
# What an existing row takes from a new one. Rows of other tables are only ever inserted.
_REWRITTEN: dict[type[Model], tuple[str, list[str]]] = {
    Operation: ("execution_id, id", [f.attname for f in Operation._meta.concrete_fields if f.name != "execution"][1:]),
    Callback: ("id", ["status", "times_out_at", "closes_at", "decided_at", "decided_by", "approved", "comment"]),
    Signal: ("execution_id, number", ["taken_at", "taken_by", "data", "data_event"]),
}
# A taken name, or a line that replay logs again. Any other conflict, such as an event's number, fails the whole write.
_SKIPPED_ON_CONFLICT = (Execution, LogLine)
# A larger write gains nothing from a group, and would hold up the others in it.
_LARGEST_IN_A_GROUP = 32_000
_encode_json = msgspec.json.Encoder(enc_hook=str).encode

# Writes as a sandbox sends them. They are made of built-in types, which are the quickest to pickle, and name tables
# by their models' labels. First the execution's id in JSON, its changed columns, their values as a JSON object, and the
# rows for each table as a JSON array.
PostgresWrite = tuple[bytes, tuple[str, ...], bytes, dict[str, bytes]]
# The execution's id, the statement for its row, that statement's parameters, and the rows for each insert.
SqliteWrite = tuple[bytes, str, list[Any], dict[str, list[list[Any]]]]


def write(change: Change) -> bool:
    """False if the execution has changed meanwhile or, for a new one, if its name is taken or its premise is false."""
    before, after = change.state.execution, change.execution
    tables: dict[type[Model], list[Model]] = defaultdict(list)
    for row in (*payload_sharing.rows_to_store(change), *_callbacks(change)):
        tables[type(row)].append(row)
    database = connections["default"]
    if not (_write_postgres if database.vendor == "postgresql" else _write_sqlite)(change, tables, database):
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


@cache
def _encoders(model: type[Model]) -> dict[str, Callable[[Any], Any] | None]:
    return {
        field.attname: field.get_prep_value if isinstance(field, ExactTextField | JsonTextField | DigestField) else None
        for field in model._meta.concrete_fields
        if field is not model._meta.auto_field
    }


def _values(row: Model) -> dict[str, Any]:
    held = row.__dict__
    return {
        name: encode(value) if encode else value
        for name, encode in _encoders(type(row)).items()
        if (value := held[name]) is not None
    }


def column_names(model: type[Model], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{name}"' for name in _encoders(model))


@cache
def insert_into(model: type[Model], source: str = "") -> str:
    source = source or f"VALUES ({', '.join(['%s'] * len(_encoders(model)))})"
    on_conflict = "ON CONFLICT DO NOTHING" if model in _SKIPPED_ON_CONFLICT else ""
    if model in _REWRITTEN:
        key, names = _REWRITTEN[model]
        assignments = ", ".join(f'"{name}" = excluded."{name}"' for name in names)
        on_conflict = f"ON CONFLICT ({key}) DO UPDATE SET {assignments}"
    return f"INSERT INTO {model._meta.db_table} ({column_names(model)}) {source} {on_conflict}"


def _row(row: Model) -> list[Any]:
    values = _values(row)
    return [values.get(name) for name in _encoders(type(row))]


def _changed(before: Execution, after: Execution) -> dict[str, Any]:
    """Only the changed columns: leases and purge dates move without raising the revision."""
    old, new = before.__dict__, after.__dict__
    return {
        name: encode(new[name]) if encode else new[name]
        for name, encode in _encoders(Execution).items()
        if new[name] is not old[name] and new[name] != old[name]
    }


def _head(change: Change) -> tuple[str, list[Any]]:
    before, after = change.state.execution, change.execution
    if change.premise:
        condition, *parameters = change.premise
        return _insert_if(condition), [*_row(after), *parameters]
    if before.revision == 0:
        return f"{insert_into(Execution)} RETURNING 1", _row(after)
    changed = _changed(before, after)
    return _update_statement(tuple(changed)), [*changed.values(), before.id, before.revision]


@cache
def _insert_if(condition: str) -> str:
    source = f"SELECT {', '.join(['%s'] * len(_encoders(Execution)))} WHERE {condition}"
    return f"{insert_into(Execution, source)} RETURNING 1"


@cache
def _update_statement(names: tuple[str, ...]) -> str:
    assignments = ", ".join(f'"{name}" = %s' for name in names)
    return f"UPDATE {_EXECUTIONS} SET {assignments} WHERE id = %s AND revision = %s RETURNING 1"


@cache
def _postgres_statement(head: str, models: tuple[type[Model], ...]) -> str:
    parts = [f"head AS ({head})"]
    for number, model in enumerate(models):
        rows = f"json_populate_recordset(NULL::{model._meta.db_table}, %s::json)"
        source = f"SELECT {column_names(model)} FROM {rows} WHERE EXISTS (SELECT FROM head)"
        parts.append(f"rows{number} AS ({insert_into(model, source)})")
    return f"WITH {', '.join(parts)} SELECT 1 FROM head"


def _may_join_a_group(change: Change, database: Any) -> bool:
    # A new execution's name may have to wait for another transaction, and a group waits for nothing.
    return change.state.execution.revision > 0 and not database.in_atomic_block and isinstance(database, Relayed)


def _write_postgres(change: Change, tables: dict[type[Model], list[Model]], database: Any) -> bool:
    documents = [_encode_json([*map(_values, rows)]) for rows in tables.values()]
    if _may_join_a_group(change, database) and sum(map(len, documents)) <= _LARGEST_IN_A_GROUP:
        changed = _changed(change.state.execution, change.execution)
        labelled = dict(zip(map(_label, tables), documents, strict=True))
        if database.offer((_encode_json(change.execution.id), tuple(changed), _encode_json(changed), labelled)):
            return True
    head, parameters = _head(change)
    statement = _postgres_statement(head, tuple(tables))
    if sql.can_run_prepared(database):
        return bool(sql.run_prepared(statement, parameters, documents))
    # As bytes: text that is not all ASCII, as no encrypted value is, would be slow to decode and to encode again.
    return bool(sql.run(statement, [*parameters, *(Json(document, dumps=bytes) for document in documents)]))


@cache
def _label(model: type[Model]) -> str:
    return model._meta.label


def _write_sqlite(change: Change, tables: dict[type[Model], list[Model]], database: Any) -> bool:
    inserts = {insert_into(model): [[*map(sql.for_sqlite, _row(row))] for row in tables[model]] for model in tables}
    prepared = (change.execution.id.bytes, *_head(change), inserts)
    if _may_join_a_group(change, database) and database.offer(prepared):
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
