"""Committing the checkpoints of many executions together. A sandbox prepares its write, and its worker commits it.

A group never waits for a row's lock, so it cannot deadlock. A write that it leaves out, for whatever reason, is tried
again on its own, where it can wait and where its error is its own.
"""

import logging
from collections import defaultdict
from functools import lru_cache, partial
from typing import Any

from django.apps import apps
from django.db import transaction

from executions.database import sql
from executions.database.connections import EngineConnections
from executions.database.outages import OUTAGE, is_busy
from executions.engine import statements, writer
from executions.engine.postgres_writer import PostgresWrite
from executions.engine.writer import SqliteWrite
from executions.models import Execution

logger = logging.getLogger(__name__)
_TABLE = Execution._meta.db_table
_SETTINGS = sql.BY_INDEX | {
    "lock_timeout": "50ms",  # for the locks that cannot be skipped, such as a migration's
    "enable_bitmapscan": "off",  # the statement only ever looks up primary keys
    "plan_cache_mode": "force_generic_plan",
}


class GroupCommit:
    """It has one connection. With two, groups are so much smaller that each write costs more."""

    def __init__(self) -> None:
        self._write_all = _write_postgres if sql.is_postgres() else _write_sqlite
        self._database = EngineConnections(1)

    def commit(self, writes: list[Any]) -> tuple[set[bytes], Exception | None]:
        """Of different executions. Returns the ids of those that were written or, if nobody can know, the error."""
        try:
            return self._database.call(partial(self._write_all, writes)), None
        except Exception as error:
            if isinstance(error, OUTAGE) and not is_busy(error):
                return set(), error
            logger.debug("A group of %d writes was refused: %s", len(writes), type(error).__name__)
            return set(), None

    def close(self) -> None:
        self._database.close()


def _write_sqlite(writes: list[SqliteWrite]) -> set[bytes]:
    with transaction.atomic():
        return {write[0] for write in writes if writer.write_sqlite(write)}


def _write_postgres(writes: list[PostgresWrite]) -> set[bytes]:
    columns: set[str] = set()
    ids, changes, tables = [], [], defaultdict(list)
    for execution_id, changed, values, rows in writes:
        columns.update(changed)
        ids.append(execution_id)
        changes.append(execution_id + b":" + values)
        for label, document in rows.items():
            tables[label].append(execution_id + b":" + document)
    labels = tuple(sorted(tables))
    parameters = [b"{" + b",".join(part) + b"}" for part in (ids, changes, *map(tables.__getitem__, labels))]
    sql.configure_session(_SETTINGS)
    return {b'"%b"' % written for written in sql.run_prepared(_statement(frozenset(columns), labels), (), parameters)}


@lru_cache(maxsize=256)
def _statement(columns: frozenset[str], labels: tuple[str, ...]) -> str:
    """Its parameters are the ids, and then JSON objects by id: of changed columns, and of each table's rows."""
    names = ", ".join(f'"{name}"' for name in sorted(columns))
    parts = [
        f"""head AS (UPDATE {_TABLE} e
        SET ({names}) = (SELECT {names} FROM jsonb_populate_record(e, $2::jsonb -> e.id::text))
        WHERE id = ANY(ARRAY(
            SELECT id FROM {_TABLE} WHERE id = ANY($1::uuid[])
            AND revision + 1 = ($2::jsonb -> id::text -> 'revision')::bigint FOR NO KEY UPDATE SKIP LOCKED))
        RETURNING id::text)"""
    ]
    for number, label in enumerate(labels, 3):
        model: Any = apps.get_model(label)
        rows = f"json_each(${number}::json) sent, json_populate_recordset(NULL::{model._meta.db_table}, sent.value) r"
        source = f"SELECT {statements.column_names(model, 'r.')} FROM {rows} WHERE sent.key = ANY(ARRAY(TABLE head))"
        parts.append(f"rows{number} AS ({statements.insert_into(model, source)})")
    return f"WITH {', '.join(parts)} TABLE head"
