"""The SQL and the values with which a change's rows are written, on either database."""

from collections.abc import Callable
from functools import cache
from typing import Any

from django.db.models import Model

from executions.engine.state import Change
from executions.models import Callback, Execution, LogLine, Operation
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


@cache
def _encoders(model: type[Model]) -> dict[str, Callable[[Any], Any] | None]:
    return {
        field.attname: field.get_prep_value if isinstance(field, ExactTextField | JsonTextField | DigestField) else None
        for field in model._meta.concrete_fields
        if field is not model._meta.auto_field
    }


def values(row: Model) -> dict[str, Any]:
    """As they are stored, without those that are NULL."""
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


def parameters(row: Model) -> list[Any]:
    present = values(row)
    return [present.get(name) for name in _encoders(type(row))]


def changed_columns(before: Execution, after: Execution) -> dict[str, Any]:
    """Only the changed columns: leases and purge dates move without raising the revision."""
    old, new = before.__dict__, after.__dict__
    return {
        name: encode(new[name]) if encode else new[name]
        for name, encode in _encoders(Execution).items()
        if new[name] is not old[name] and new[name] != old[name]
    }


def head(change: Change) -> tuple[str, list[Any]]:
    """The statement for the execution's own row, which returns a row if the rest may be written."""
    before, after = change.state.execution, change.execution
    if change.premise:
        condition, *given = change.premise
        return _insert_if(condition), [*parameters(after), *given]
    if before.revision == 0:
        return f"{insert_into(Execution)} RETURNING 1", parameters(after)
    changed = changed_columns(before, after)
    return _update_statement(tuple(changed)), [*changed.values(), before.id, before.revision]


@cache
def _insert_if(condition: str) -> str:
    source = f"SELECT {', '.join(['%s'] * len(_encoders(Execution)))} WHERE {condition}"
    return f"{insert_into(Execution, source)} RETURNING 1"


@cache
def _update_statement(names: tuple[str, ...]) -> str:
    assignments = ", ".join(f'"{name}" = %s' for name in names)
    return f"UPDATE {_EXECUTIONS} SET {assignments} WHERE id = %s AND revision = %s RETURNING 1"
