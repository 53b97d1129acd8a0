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
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGconn, PGresult

from executions.database.relay import Relayed
from executions.database.rows import M, build
from executions.models.payload_fields import PayloadField

# How long a frozen process may keep an engine transaction's locks.
FROZEN_AFTER_SECONDS = 5
# For a connection that only looks rows up. A statement that was prepared while its table was small would otherwise go
# on scanning it, until PostgreSQL next analyzes the table.
BY_INDEX = {"enable_seqscan": "off", "jit": "off"}
_KEPT_CURSORS = 100
# The driver's own, which is compiled. Django's gives the same times, and takes longer than the rest of a row.
_TIME_LOADER: Any = psycopg.adapters.get_loader(psycopg.postgres.types["timestamptz"].oid, Format.TEXT)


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
        kept[statement] = cursor, _ = psycopg.RawCursor(driver), _numbered(statement)
        cursor.adapters.register_loader("timestamptz", _TIME_LOADER)
    return kept[statement]


def _numbered(statement: str) -> str:
    numbers = count(1)
    return re.sub("%[s%]", lambda mark: "%" if mark[0] == "%%" else f"${next(numbers)}", statement)


def can_run_prepared(database: Any) -> bool:
    """On this connection to PostgreSQL, which must be one of the engine's own: those are shared between threads.

    On an application's, each rollback would drop the statement, and leave an error in the server's log at its next use.
    """
    if isinstance(database, Relayed) or database.in_atomic_block or not database.allow_thread_sharing:
        return False
    database.close_if_health_check_failed()
    database.ensure_connection()
    return database.autocommit


def run_prepared(statement: str, values: Sequence[Any], documents: Sequence[bytes] = ()) -> list[bytes]:
    """`run` at half the cost, for a PostgreSQL connection that is open and not in a transaction.

    The documents follow the values as parameters. They are in text form, as is the one column that it returns.
    """
    database = connections["default"]
    driver = database.connection
    if (prepared := vars(driver).get("durable_prepared")) is None:
        prepared = vars(driver)["durable_prepared"] = _Prepared(driver)
    with database.wrap_database_errors:
        try:
            result = prepared.run(driver, statement, values, documents)
        except psycopg.errors.InvalidSqlStatementName:  # after a rollback, the driver drops every prepared statement
            prepared.names.clear()
            result = prepared.run(driver, statement, values, documents)
    return [result.get_value(row, 0) for row in range(result.ntuples)]


class _Prepared:
    """The statements of one connection."""

    def __init__(self, driver: psycopg.Connection[Any]) -> None:
        self.names: dict[str, bytes] = {}
        self._numbers, self._adapter = count(), Transformer(driver)

    def run(self, driver: Any, statement: str, values: Sequence[Any], documents: Sequence[bytes]) -> PGresult:
        server = driver.pgconn
        if (name := self.names.get(statement)) is None:
            if len(self.names) >= _KEPT_CURSORS:
                oldest = self.names.pop(next(iter(self.names)))
                driver.execute(b"DEALLOCATE " + oldest, prepare=False)
            server.send_prepare(name := b"durable_%d" % next(self._numbers), _numbered(statement).encode())
            driver.wait(_result(server))
            self.names[statement] = name
        texts = self._adapter.dump_sequence(values, [PyFormat.TEXT] * len(values)) if values else ()
        server.send_query_prepared(name, [*texts, *documents])
        return driver.wait(_result(server))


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
