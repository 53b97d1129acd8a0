"""Copying executions with all their rows, one statement a table. PostgreSQL only."""

from collections.abc import Callable
from datetime import timedelta
from uuid import UUID

from django.db import connection, transaction
from django.db.models import DateTimeField, Model

from executions.database import clock
from executions.engine import expiry
from executions.management.scratch.originals import CUSTOMER, ORDER, Kind
from executions.models import Callback, Event, Execution, Operation, SearchField
from executions.scheduler import outlines, statistics

# A row for each copy: its id (a version 7 UUID), its original, its number, and how far its times are moved.
_PLAN = """
    CREATE TEMPORARY TABLE copies ON COMMIT DROP AS
    WITH spread AS (
        SELECT original, %s::timestamptz - (youngest + random() * (oldest - youngest)) * interval '1 s' AS start
        FROM unnest(%s::uuid[], %s::int[], %s::int[], %s::int[]) kind(original, size, youngest, oldest),
             generate_series(1, size))
    SELECT (lpad(to_hex(floor(extract(epoch FROM start) * 1000)::bigint), 12, '0')
            || '70008' || left(md5(random()::text), 15))::uuid AS id,
           original, 100000 + row_number() OVER (ORDER BY start) AS number, start - e.started_at AS shift
    FROM spread JOIN executions_execution e ON e.id = original ORDER BY start"""
_CALLBACK_ID = "md5(c.id::text)"


def _numbered(column: str) -> str:
    customer = "c.number / 100 * 10 + c.number % 10"  # each has ten executions
    return f"replace(replace({column}, '{ORDER}', c.number::text), '{CUSTOMER}', ({customer})::text)"


def _moved(*keys: str) -> str:
    pairs = (f"'{key}', (o.details::json ->> '{key}')::numeric + extract(epoch FROM c.shift)" for key in keys)
    return f"(o.details::jsonb || jsonb_build_object({', '.join(pairs)}))::text"


# What differs between the original `o` and its copy `c`, beside its execution's id and its times.
_CHANGED: dict[type[Model], dict[str, str]] = {
    Execution: {
        "id": "c.id",
        "name": "CASE WHEN o.function = 'onboarding' THEN c.id::text ELSE o.function || '-' || c.number END",
        "tallied": "TRUE",
        "announced": "TRUE",
    },
    SearchField: {"value": _numbered("o.value")},
    Callback: {"id": _CALLBACK_ID, "announced": "TRUE"},
    Operation: {"callback_id": f"CASE WHEN o.callback_id = '' THEN '' ELSE {_CALLBACK_ID} END"},
    Event: {
        "payload": f"CASE WHEN o.number = 1 THEN {_numbered('o.payload')} ELSE o.payload END",
        "details": f"""CASE o.type
            WHEN 'InvocationCompleted' THEN {_moved("StartTimestamp", "EndTimestamp")}
            WHEN 'WaitStarted' THEN {_moved("ScheduledEndTimestamp")}
            WHEN 'CallbackStarted' THEN (o.details::jsonb || jsonb_build_object('CallbackId', {_CALLBACK_ID}))::text
            ELSE o.details END""",
    },
}


def make(originals: dict[UUID, Kind], total: int, report: Callable[[str], None]) -> None:
    """Replaces the originals with `total` copies."""
    kinds = list(originals.values())
    sizes = [int(kind.share * total) for kind in kinds]
    sizes[0] += total - sum(sizes)
    with transaction.atomic(), connection.cursor() as cursor:
        ages = [[kind.ages[end] for kind in kinds] for end in (0, 1)]
        cursor.execute(_PLAN, [clock.now(), list(originals), sizes, *ages])
        for model, changed in _CHANGED.items():
            cursor.execute(_copy(model, changed))
            report(f"{cursor.rowcount:,} {model._meta.verbose_name_plural}")
        _add_outlines(list(originals))
        expiry.remove(list(originals))
        statistics.add(Execution.objects.filter(ended_at__isnull=False).values_list(*statistics.ENDING).iterator())
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def _add_outlines(originals: list[UUID]) -> None:
    """Fills every bucket that a week of steady work would, so that a function's map has as much to read."""
    ended = list(Execution.objects.filter(id__in=originals, ended_at__isnull=False))
    sampled, now = outlines.sample(ended), clock.now()
    minutes = [*range(60), *range(60, 7 * 24 * 60, 30)]
    outlines.add(
        (Execution(function=row.function, version=row.version, ended_at=now - timedelta(minutes=ago)), sampled[row.id])
        for row in ended
        for ago in minutes
    )


def _copy(model: type[Model], changed: dict[str, str]) -> str:
    table, key = model._meta.db_table, "id" if model is Execution else "execution_id"
    values = {
        field.column: f'o."{field.column}"' + " + c.shift" * isinstance(field, DateTimeField)
        for field in model._meta.concrete_fields
    }
    values |= {key: "c.id"} | changed
    # Reading the originals once, and the copies in order, fills each table in order of time, as real use would.
    return f"""
        WITH o AS MATERIALIZED (SELECT * FROM {table})
        INSERT INTO {table} ({", ".join(f'"{column}"' for column in values)})
        SELECT {", ".join(values.values())} FROM copies c JOIN o ON o.{key} = c.original"""
