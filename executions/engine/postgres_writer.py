"""Writing a change on PostgreSQL: one statement, so one round trip, and no lock is held while this process runs."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import msgspec
from django.db.models import Model
from psycopg.types.json import Json

from executions.database import sql
from executions.engine import statements
from executions.engine.state import Change
from executions.models import Event

# A larger write gains nothing from a group, and would hold up the others in it.
_LARGEST_IN_A_GROUP = 32_000
_APART = 0  # no event has this number, so as `payload_event` it can mark the row whose payload is sent apart
_encode_json = msgspec.json.Encoder(enc_hook=str).encode

# A write as a sandbox sends it to its worker. It is made of built-in types, which are the quickest to pickle: the
# execution's id in JSON, its changed columns, their values as a JSON object, and a JSON array of rows for each model.
PostgresWrite = tuple[bytes, tuple[str, ...], bytes, dict[str, bytes]]


def write(change: Change, tables: dict[type[Model], list[Model]], database: Any, *, may_join_a_group: bool) -> bool:
    values = {model: [*map(statements.values, rows)] for model, rows in tables.items()}
    apart = _take_large_payload(values.get(Event, ()))
    documents = [*map(_encode_json, values.values())]
    if not apart and may_join_a_group and sum(map(len, documents)) <= _LARGEST_IN_A_GROUP:
        changed = statements.changed_columns(change.state.execution, change.execution)
        labelled = dict(zip(map(_label, tables), documents, strict=True))
        if database.offer((_encode_json(change.execution.id), tuple(changed), _encode_json(changed), labelled)):
            return True
    head, parameters = statements.head(change)
    statement = _statement(head, tuple(tables), bool(apart))
    parameters += apart
    if sql.can_run_prepared(database):
        return bool(sql.run_prepared(statement, parameters, documents))
    # As bytes: text that is not all ASCII, as no encrypted value is, would be slow to decode and to encode again.
    return bool(sql.run(statement, [*parameters, *(Json(document, dumps=bytes) for document in documents)]))


def _take_large_payload(events: Iterable[dict[str, Any]]) -> list[str]:
    """The first, if there is one. Inside JSON, PostgreSQL would spend longer on parsing it than on storing it."""
    for event in events:
        if len(event.get("payload", "")) > _LARGEST_IN_A_GROUP:
            event["payload_event"] = _APART
            return [event.pop("payload")]
    return []


@cache
def _label(model: type[Model]) -> str:
    return model._meta.label


@cache
def _statement(head: str, models: tuple[type[Model], ...], has_payload_apart: bool) -> str:
    """Its parameters are those of the head, any payload that is sent apart, and a JSON array for each table."""
    parts = [f"head AS ({head})"]
    if has_payload_apart:
        parts.append("apart (text) AS (VALUES (%s::text))")
    for number, model in enumerate(models):
        columns = statements.column_names(model)
        if has_payload_apart and model is Event:
            payload = f"CASE payload_event WHEN {_APART} THEN (TABLE apart) ELSE payload END"
            reference = f"NULLIF(payload_event, {_APART})"
            columns = columns.replace('"payload"', payload).replace('"payload_event"', reference)
        rows = f"json_populate_recordset(NULL::{model._meta.db_table}, %s::json)"
        source = f"SELECT {columns} FROM {rows} WHERE EXISTS (SELECT FROM head)"
        parts.append(f"rows{number} AS ({statements.insert_into(model, source)})")
    return f"WITH {', '.join(parts)} SELECT 1 FROM head"
