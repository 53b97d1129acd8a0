"""Committing the checkpoints of many executions together. A sandbox prepares its write, and its worker commits it.

A group never waits for a row's lock, so it cannot deadlock. A write that it leaves out, for whatever reason, is tried
again on its own, where it can wait and where its error is its own.
"""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

from django.db import transaction
from django.db.models import Model

from executions.database import sql
from executions.database.connections import EngineConnections
from executions.database.outages import OUTAGE, is_busy
from executions.engine import writer
from executions.engine.writer import PostgresWrite, Write
from executions.models import Execution

logger = logging.getLogger(__name__)
# Told whether the write was committed or, if nobody can know, the error.
Reply = Callable[[bool, Exception | None], None]
_MOST_WRITES = 200
_TABLE = Execution._meta.db_table
# While one group waits for the disk or the network, the next can be sent. SQLite has only one writer.
_POSTGRES_CONNECTIONS = 2
_SETTINGS = {
    "lock_timeout": "50ms",  # for the locks that cannot be skipped, such as a migration's
    # The statement only ever looks up primary keys, but a plan made while the table was small would go on scanning it.
    "enable_seqscan": "off",
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
}


class GroupCommit:
    def __init__(self) -> None:
        self._free = _POSTGRES_CONNECTIONS if sql.is_postgres() else 1
        self._database = EngineConnections(self._free)
        self._threads = ThreadPoolExecutor(self._free, thread_name_prefix="durable-commits")
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Write, Reply]] = deque()

    def submit(self, write: Write, reply: Reply) -> None:
        """No write waits for company. A group is whatever has gathered while the connections were busy."""
        with self._lock:
            self._waiting.append((write, reply))
            if not self._free:
                return
            self._free -= 1
        # On this thread, which saves a quiet worker a hand-over, but only once, since it has a sandbox to listen to.
        if (group := self._next_group()) is not None:
            self._commit(group)
            if (group := self._next_group()) is not None:
                self._threads.submit(self._commit_all, group)

    def _commit_all(self, group: list[tuple[Write, Reply]] | None) -> None:
        while group is not None:
            self._commit(group)
            group = self._next_group()

    def _next_group(self) -> list[tuple[Write, Reply]] | None:
        """With none, the connection is free again."""
        group: dict[str, tuple[Write, Reply]] = {}
        with self._lock:
            # A fenced invocation may still be writing to the same execution as its successor.
            while self._waiting and len(group) < _MOST_WRITES and self._waiting[0][0].execution_id not in group:
                entry = self._waiting.popleft()
                group[entry[0].execution_id] = entry
            if not group:
                self._free += 1
        return list(group.values()) or None

    def _commit(self, group: list[tuple[Write, Reply]]) -> None:
        written: set[str] = set()
        in_doubt = None
        try:
            written = self._database.call(partial(_write_all, [write for write, _ in group]))
        except Exception as error:
            if isinstance(error, OUTAGE) and not is_busy(error):
                in_doubt = error
            else:
                logger.debug("A group of %d writes was refused: %s", len(group), type(error).__name__)
        for write, reply in group:
            reply(write.execution_id in written, in_doubt)

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self._database.close()


def _write_all(writes: list[Any]) -> set[str]:
    if isinstance(writes[0], PostgresWrite):
        return _write_postgres(writes)
    with transaction.atomic():
        return {write.execution_id for write in writes if writer.write_sqlite(write)}


def _write_postgres(writes: list[PostgresWrite]) -> set[str]:
    columns: set[str] = set()
    tables: dict[type[Model], list[str]] = defaultdict(list)
    for write in writes:
        columns.update(write.columns)
        for model, rows in write.tables.items():
            tables[model].append(f'"{write.execution_id}":{rows}')
    models = tuple(sorted(tables, key=lambda model: model.__name__))
    changes = [f'"{write.execution_id}":{write.changes}' for write in writes]
    parts = [[write.execution_id for write in writes], changes, *(tables[model] for model in models)]
    sql.configure_session(_SETTINGS)
    rows = sql.run(_statement(frozenset(columns), models), ["{" + ",".join(part) + "}" for part in parts])
    return {execution_id for (execution_id,) in rows}


@lru_cache(maxsize=256)
def _statement(columns: frozenset[str], models: tuple[type[Model], ...]) -> str:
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
    for number, model in enumerate(models, 3):
        rows = f"json_each(${number}::json) sent, json_populate_recordset(NULL::{model._meta.db_table}, sent.value) r"
        source = f"SELECT {writer.column_names(model, 'r.')} FROM {rows} WHERE sent.key = ANY(ARRAY(TABLE head))"
        parts.append(f"rows{number} AS ({writer.insert_into(model, source)})")
    return f"WITH {', '.join(parts)} TABLE head"
