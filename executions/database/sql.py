"""Running the few hand-written statements of the hot path. Everything else uses the ORM."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from itertools import chain, count
from typing import Any
from uuid import UUID

import psycopg
from django.db import connection, connections, transaction
from django.db.models import Model
from psycopg import generators
from psycopg.abc import PQGen
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn, PGresult

from executions.database.relay import Relayed
from executions.database.rows import M, build
from executions.models.payload_fields import PayloadField

# How long a frozen process may keep an engine transaction's locks.
FROZEN_AFTER_SECONDS = 5
_KEPT_CURSORS = 100


def is_postgres() -> bool:
    return connections["default"].vendor == "postgresql"


@contextmanager
def atomic() -> Iterator[None]:
    """A transaction of ours, or a savepoint in the caller's."""
    database = connections["default"]
    outermost = not database.in_atomic_block
    with transaction.atomic():
        if outermost and database.vendor == "postgresql" and not isinstance(database, Relayed):
            run(f"SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_AFTER_SECONDS}s'")
        yield


def configure_session(settings: dict[str, str]) -> None:
    """Give this PostgreSQL connection these settings, unless they were the last that it was given."""
    database = connections["default"]
    if database.connection is None or vars(database.connection).get("durable_settings") != settings:
        run("SELECT " + ", ".join(["set_config(%s, %s, false)"] * len(settings)), [*chain(*settings.items())])
        vars(database.connection)["durable_settings"] = settings


def run(statement: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    database = connections["default"]
    if isinstance(database, Relayed):
        return database.ask("run", statement, parameters)
    if database.vendor != "postgresql":
        with database.cursor() as cursor:
            cursor.execute(statement, [for_sqlite(value) for value in parameters])
            return cursor.fetchall()
    database.close_if_health_check_failed()
    database.ensure_connection()
    with database.wrap_database_errors:
        kept, numbered = _cursor(database.connection, statement)
        kept.execute(numbered, parameters)
        return kept.fetchall() if kept.rownumber is not None else []


def _cursor(driver: psycopg.Connection[Any], statement: str) -> tuple[psycopg.RawCursor[Any], str]:
    """Django's own cursors bind on the client, so PostgreSQL would plan the statement every time.

    And a cursor that is given the same statement again keeps its adapters, which halves the driver's work.
    """
    kept = vars(driver).setdefault("durable_cursors", {})
    if statement not in kept:
        if len(kept) >= _KEPT_CURSORS:
            kept.clear()
        numbers = count(1)
        numbered = re.sub("%[s%]", lambda mark: "%" if mark[0] == "%%" else f"${next(numbers)}", statement)
        kept[statement] = psycopg.RawCursor(driver), numbered
    return kept[statement]


def run_prepared(statement: str, parameters: list[bytes]) -> list[bytes]:
    """`run` at half the cost, for a PostgreSQL connection that is open and never in a transaction.

    The statement numbers its parameters. They are in text form, as is the one column that it returns.
    """
    database = connections["default"]
    driver = database.connection
    server, names = driver.pgconn, vars(driver).setdefault("durable_prepared", {})
    with database.wrap_database_errors:
        if (name := names.get(statement)) is None:
            if len(names) >= _KEPT_CURSORS:
                driver.execute("DEALLOCATE ALL", prepare=False)
                names.clear()
            server.send_prepare(name := b"durable_%d" % len(names), statement.encode())
            driver.wait(_result(server))
            names[statement] = name
        server.send_query_prepared(name, parameters)
        result = driver.wait(_result(server))
    return [result.get_value(row, 0) for row in range(result.ntuples)]


def _result(server: PGconn) -> PQGen[PGresult]:
    *_, result = yield from generators.execute(server)
    if result.status == ExecStatus.FATAL_ERROR:
        raise psycopg.errors.error_from_result(result)
    return result


def for_sqlite(value: Any) -> Any:
    if isinstance(value, datetime):
        return str(value.replace(tzinfo=None))
    return value.hex if isinstance(value, UUID) else value


@cache
def columns(model: type[Model], alias: str = "", *, payloads: bool = True) -> str:
    """Without `payloads`, those columns read as NULL."""
    prefix = f"{alias}." if alias else ""

    def reading(field: Any) -> str:
        if isinstance(field, PayloadField):
            return field.reading(prefix) if payloads else "NULL"
        return f'{prefix}"{field.column}"'

    return ", ".join(map(reading, model._meta.concrete_fields))


@cache
def _readers(model: type[Model], vendor: str) -> tuple[list[str], list[tuple[str, Any, Any]]]:
    fields = model._meta.concrete_fields
    converters = []
    for field in fields:
        column: Any = field.get_col(model._meta.db_table)
        for convert in connection.ops.get_db_converters(column) + column.get_db_converters(connection):
            converters.append((field.attname, convert, column))
    return [field.attname for field in fields], converters


def read(model: type[M], rows: list[tuple[Any, ...]]) -> list[M]:
    """Instances from rows that hold `columns(model)`."""
    database = connections["default"]
    names, converters = _readers(model, database.vendor)
    instances = []
    for row in rows:
        values = dict(zip(names, row, strict=True))
        for name, convert, column in converters:
            if values[name] is not None:
                values[name] = convert(values[name], column, database)
        instance = build(model, values)
        instance._state.adding, instance._state.db = False, "default"
        instances.append(instance)
    return instances


def select(model: type[M], where: str, parameters: Sequence[Any]) -> list[M]:
    """Rows of the model's table, which `where` may call `t`."""
    return read(model, run(f"SELECT {columns(model)} FROM {model._meta.db_table} t WHERE {where}", parameters))


def exists(model: type[Model], where: str, order: str, *parameters: Any) -> bool:
    """For a look that is repeated all day and mostly finds nothing: the ORM would cost more than the query.

    `order` is that of the index to use. Without it, a plan made before the table had statistics would scan the table.
    """
    return bool(run(f"SELECT 1 FROM {model._meta.db_table} WHERE {where} ORDER BY {order} LIMIT 1", parameters))


def any_due(model: type[Model], column: str, moment: datetime) -> bool:
    """`exists` for a time in an indexed column."""
    return exists(model, f"{column} <= %s", column, moment)
