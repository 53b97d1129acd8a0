"""One execution as one JSON file, and reading such a file back. docs/retention.md describes the format."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import DateTimeField, Field, Model, QuerySet

from executions.database import clock
from executions.engine import store
from executions.errors import Invalid
from executions.models import Callback, Event, Execution, LogLine, Operation, SearchField
from executions.models.fields import JsonTextField
from executions.models.signal import Signal

FORMAT, VERSION = "durable-admin-execution", 1
M = TypeVar("M", bound=Model)

# What every file holds. A column that is not named here came later, and takes its default where a file lacks it.
_REQUIRED_COLUMNS: dict[type[Model], tuple[str, ...]] = {
    Execution: (
        *("id", "function", "version", "name", "durable", "status", "started_at", "ended_at", "deadline", "retries"),
        *("timeout", "execution_timeout", "retention_days", "expires_at", "on_hold", "parent_id"),
        *("invocations", "operation_count", "last_event"),
    ),
    Operation: (
        *("id", "parent_id", "name", "type", "sub_type", "status", "sequence", "path", "started_at", "ended_at"),
        *("due_at", "attempt", "result", "error", "options", "at_most_once", "replay_children", "callback_id"),
        *("child_id", "revision", "woke", "abandoned", "discarded", "generation", "unrecorded"),
    ),
    Event: ("number", "type", "at", "operation_id", "parent_id", "name", "sub_type", "payload", "error", "details"),
}
# An execution's other columns are the engine's bookkeeping, and `token` is a secret.
_EXECUTION_COLUMNS = (
    *_REQUIRED_COLUMNS[Execution],
    *("priority", "start_at", "concurrency_key", "queued_at", "admitted_at"),
    *("chain_id", "chain_position", "continued_from", "continued_as", "progress"),
)
# How the other tables' rows are stored and found, which says nothing about the execution.
_LEFT_OUT = (
    *("execution", "replay_key", "announced", "folded_digest"),
    *("payload_event", "result_event", "data_event", "encrypted_value", "encrypted_signal_id"),
)
_ROWS_AT_ONCE = 10  # each may hold 6 MB
_CHUNK_CHARS = 64 * 1024


def file_name(execution: Execution) -> str:
    return f"{execution.function}-{execution.name}.json"


def stream(execution: Execution, conceal: Callable[[Model], None] = lambda row: None) -> Iterator[str]:
    """The file in chunks, in constant memory. It is ASCII, so that even a lone surrogate comes back as it was.

    `conceal` is given each row first, to blank what its reader may not see.
    """
    chunk = ""
    for piece in _pieces(execution, conceal):
        chunk += piece
        if len(chunk) >= _CHUNK_CHARS:
            yield chunk
            chunk = ""
    yield chunk


def _pieces(execution: Execution, conceal: Callable[[Model], None]) -> Iterator[str]:
    outcome = store.outcome(execution) if execution.ended else Event()
    conceal(execution)
    conceal(outcome)
    head = {
        "format": FORMAT,
        "format_version": VERSION,
        "exported_at": clock.now(),
        "execution": {"arn": execution.arn} | {name: getattr(execution, name) for name in _EXECUTION_COLUMNS},
        "input": store.first_event(execution).payload,
        "result": outcome.payload,
        "error": outcome.error,
    }
    yield "{\n" + ",\n".join(f'"{name}": {_dump(value)}' for name, value in head.items())
    tables: dict[str, QuerySet[Any]] = {
        "search_fields": SearchField.objects.order_by("field", "value"),
        "operations": Operation.objects.order_by("sequence"),
        "history": Event.objects.order_by("number"),
        "logs": LogLine.objects.order_by("id"),
        "callbacks": Callback.objects.order_by("created_at"),
        "signals": Signal.objects.order_by("number"),
    }
    for name, rows in tables.items():
        yield f',\n"{name}": ['
        columns = [field.attname for field in _fields(rows.model)]
        for number, row in enumerate(rows.filter(execution=execution).iterator(_ROWS_AT_ONCE)):
            conceal(row)
            yield f"{',' if number else ''}\n{_dump({column: getattr(row, column) for column in columns})}"
        yield "\n]"
    # If it was deleted meanwhile, rows are missing: break off rather than end like a whole file.
    store.first_event(execution)
    yield "\n}\n"


def _fields(model: type[Model]) -> "list[Field[Any, Any]]":
    if model is Execution:
        return [field for field in model._meta.concrete_fields if field.attname in _EXECUTION_COLUMNS]
    return [f for f in model._meta.concrete_fields if f.name not in _LEFT_OUT and f is not model._meta.auto_field]


def _dump(value: Any) -> str:
    return json.dumps(value, default=lambda other: other.isoformat() if isinstance(other, datetime) else str(other))


@dataclass(frozen=True)
class Exported:
    """Unsaved rows."""

    execution: Execution
    operations: list[Operation]  # in sequence, those that a retry discarded included
    input: str
    started: Event  # its `details` hold the tenant id and the client context


def read(data: bytes, what: str = "The file") -> Exported:
    try:
        document = json.loads(data)  # given bytes, it takes a BOM, and UTF-16 as PowerShell's `>` writes it
    except (ValueError, RecursionError) as error:
        cause = f"it is not valid JSON, or was cut short ({error})" if data.strip() else "it is empty"
        raise Invalid(f"{what} is not an exported execution: {cause}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise Invalid(f'{what} is not an exported execution: it lacks "format": "{FORMAT}".')
    if (version := document.get("format_version")) != VERSION:
        raise Invalid(f"{what} has format version {version!r:.20}; this release reads version {VERSION}.")
    try:
        return _exported(document)
    except ValueError as error:
        raise Invalid(f"{what} is damaged: {error}.") from None


def _exported(document: dict[str, Any]) -> Exported:
    for name, kind in (("input", str), ("operations", list), ("history", list)):
        if not isinstance(document.get(name), kind):
            raise ValueError(f"{name} is missing or is not {'text' if kind is str else 'a list'}")
    execution = _row(Execution, document.get("execution"), "execution")
    operations = [_row(Operation, row, f"operations[{place}]") for place, row in enumerate(document["operations"])]
    started = _row(Event, next(iter(document["history"]), None), "history[0]")
    started.payload, started.execution_id = document["input"], execution.id
    for operation in operations:
        operation.execution_id = execution.id
    return Exported(execution, sorted(operations, key=lambda row: row.sequence), document["input"], started)


def _row(model: type[M], values: Any, place: str) -> M:
    if not isinstance(values, dict):
        raise ValueError(f"{place} is missing or is not an object")
    columns = {}
    for field in _fields(model):
        if field.attname not in values:
            if field.attname in _REQUIRED_COLUMNS[model]:
                raise ValueError(f"{place} lacks {field.attname}")
            continue
        try:
            columns[field.attname] = _value(field, values[field.attname])
        except (ValidationError, TypeError, OverflowError):
            raise ValueError(f"{place}.{field.attname} cannot be {_dump(values[field.attname])[:60]}") from None
    return model(**columns)


def _value(field: "Field[Any, Any]", written: Any) -> Any:
    if written is None and field.null:
        return None
    if written is None or isinstance(written, dict | list) != isinstance(field, JsonTextField):
        raise TypeError
    value = field.to_python(written)
    if field.choices:
        field.validate(value, None)
    if isinstance(field, DateTimeField) and value.tzinfo is None:
        return value.replace(tzinfo=UTC)
    return value
