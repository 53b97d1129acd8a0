"""A list of executions as a CSV or JSON file, in constant memory."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet

from executions.models import Execution
from executions.queries import paging, search_columns

_COLUMNS = ["id", "name", "function", "version", "status", "waiting_for", "step", "started_at", "ended_at", "seconds"]
_COLUMNS += ["retries", "parent", "arn"]
_ERROR_COLUMNS = ["error_type", "error_message"]
_ITEM_COLUMNS = ["failed_items", "unfinished_items"]
# A spreadsheet runs a cell that starts with one of these as a formula. The last four are their full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def as_csv(rows: QuerySet[Execution], search_fields: list[str], *, sees_data: bool) -> Iterator[bytes]:
    # The byte order mark tells Excel that it is UTF-8.
    yield "\ufeff".encode() + _csv_lines([_columns(sees_data) + [f"search.{field}" for field in search_fields]])
    for batch in _batches(rows, search_fields, sees_data):
        yield _csv_lines([[_as_text(value) for value in record.values()] for record in batch])


def as_json(rows: QuerySet[Execution], search_fields: list[str], *, sees_data: bool) -> Iterator[bytes]:
    yield b"["
    for number, batch in enumerate(_batches(rows, search_fields, sees_data)):
        yield (("," if number else "") + ",".join(f"\n{json.dumps(record)}" for record in batch)).encode()
    yield b"\n]\n"


def _columns(sees_data: bool) -> list[str]:
    return _COLUMNS + (_ERROR_COLUMNS if sees_data else []) + _ITEM_COLUMNS


def _batches(rows: QuerySet[Execution], search_fields: list[str], sees_data: bool) -> Iterator[list[dict[str, Any]]]:
    """Page by page, so that a slow download holds no transaction open."""
    cursor = None
    while (page := paging.page(rows, "-id", cursor, paging.LARGEST_SIZE)).items:
        found = search_columns.values(page.items, search_fields)
        yield [
            _record(execution, _columns(sees_data))
            | {f"search.{field}": values for field, values in found[execution.id].items()}
            for execution in page.items
        ]
        if not (cursor := page.next):
            return


def _record(execution: Execution, columns: list[str]) -> dict[str, Any]:
    ended_at, duration = execution.ended_at, execution.duration
    derived = {
        "id": str(execution.id),
        "step": execution.current_name,
        "started_at": execution.started_at.isoformat(),
        "ended_at": ended_at and ended_at.isoformat(),
        "seconds": None if duration is None else round(duration.total_seconds(), 3),
        "parent": execution.parent_id and str(execution.parent_id),
    }
    return {name: derived[name] if name in derived else getattr(execution, name) for name in columns}


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        value = ", ".join(value)
    if not isinstance(value, str):
        return value
    value = value.replace("\x00", "\\u0000")
    return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r")) else value


def _csv_lines(lines: list[list[Any]]) -> bytes:
    buffer = io.StringIO()
    # Quoted, so that a spreadsheet that splits at semicolons finds no formula inside a cell either.
    csv.writer(buffer, quoting=csv.QUOTE_ALL).writerows(lines)
    return buffer.getvalue().encode(errors="backslashreplace")
