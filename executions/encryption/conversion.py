"""Rewriting the rows that are in the clear, or under another encryption key, while the service runs.

The rows themselves say what is left to do, so an interrupted conversion carries on where it stopped.
"""

import time
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from django.db import connection
from django.db.models import Model

from executions import limits
from executions.database import sql
from executions.encryption import columns
from executions.errors import Conflict
from executions.models import Installation, LogLine
from executions.models.notice import Notice

_BATCH_ROWS = 200
_BATCH_BYTES = 8 * limits.MB


class Table:
    """The unconverted rows of one table. `fields` and the condition `among` narrow that to a part of it."""

    def __init__(self, model: type[Model], fields: Sequence[str] = (), among: str = "TRUE") -> None:
        self.model, self.name = model, model._meta.db_table
        self._fields = [field for field in columns.protected(model) if not fields or field.name in fields]
        self._identity = [field.column for field in model._meta.pk_fields]
        self._order = ", ".join(f'"{column}"' for column in self._identity)
        self._marks = ", ".join(["%s"] * len(self._identity))
        self._rows = f"FROM {self.name} WHERE ({' OR '.join(map(columns.unconverted, self._fields))}) AND {among}"

    def count(self) -> int:
        return int(_run(f"SELECT COUNT(*) {self._rows}")[0][0])

    def exists(self) -> bool:
        return bool(_run(f"SELECT 1 {self._rows} LIMIT 1"))

    def convert(self) -> Iterator[int]:
        """Yields how many rows each batch has converted, until none is left."""
        while self.exists():
            after: Sequence[Any] = ()
            while batch := self._next_batch(after):
                yield self._convert_between(batch[0], after := batch[-1])
            if self.exists():
                time.sleep(0.1)  # another transaction holds what is left

    def _next_batch(self, after: Sequence[Any]) -> list[Sequence[Any]]:
        """Primary keys. Sizes are read first, since one row may hold 6 MB."""
        length = "OCTET_LENGTH" if sql.is_postgres() else "LENGTH"
        size = " + ".join(f'COALESCE({length}("{field.column}"), 0)' for field in self._fields)
        beyond = f"AND ({self._order}) > ({self._marks})" if after else ""
        statement = f"SELECT {size}, {self._order} {self._rows} {beyond} ORDER BY {self._order} LIMIT {_BATCH_ROWS}"
        rows = _run(statement, after)
        bytes_before = accumulate((row[0] for row in rows), initial=0)
        return [row[1:] for row, before in zip(rows, bytes_before, strict=False) if before < _BATCH_BYTES]

    def _convert_between(self, first: Sequence[Any], last: Sequence[Any]) -> int:
        """Each row is read under its lock, so no change is overwritten. None is waited for, so nothing deadlocks."""
        todo = ", ".join(f'CASE WHEN {columns.unconverted(field)} THEN "{field.column}" END' for field in self._fields)
        within = f"AND ({self._order}) >= ({self._marks}) AND ({self._order}) <= ({self._marks})"
        lock = "FOR UPDATE SKIP LOCKED" if sql.is_postgres() else ""
        width = len(self._identity)
        with sql.atomic():
            if self.model is Notice:
                # The outbox's lock, taken before any other. Its holder passes over a locked notice, as one that is
                # being deleted, and so would forget that it had been delivered.
                Installation.lock()
            rows = _run(f"SELECT {self._order}, {todo} {self._rows} {within} {lock}", [*first, *last])
            for row in rows:
                written = self._converted(row[:width], row[width:])
                assignments = ", ".join(f'"{column}" = %s' for column in written)
                statement = f"UPDATE {self.name} SET {assignments} WHERE ({self._order}) = ({self._marks})"
                sql.run(statement, [*written.values(), *row[:width]])
        return len(rows)

    def _converted(self, identity: Sequence[Any], texts: Sequence[str | None]) -> dict[str, Any]:
        written: dict[str, Any] = {}
        for field, stored in zip(self._fields, texts, strict=True):
            try:
                written |= {} if stored is None else columns.converted(field, stored)
            except ValueError as error:
                row = ", ".join(map(str, identity))
                raise Conflict(f"Cannot read {field.column} in the row ({row}) of {self.name}. {error}") from None
        if self.model is LogLine and (replay_key := written.get("replay_key")):
            # A retry since encryption was turned on may have logged the line again, under its keyed hash.
            execution = LogLine.objects.filter(id=identity[0]).values("execution_id")
            if LogLine.objects.filter(execution_id__in=execution, replay_key=replay_key).exists():
                written["replay_key"] = None
        return written


def every_table() -> list[Table]:
    return [Table(model) for model in columns.tables()]


def _run(statement: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    """Not prepared: the best plan depends on how much of the table is left."""
    with connection.cursor() as cursor:
        cursor.execute(statement, list(parameters))
        return cursor.fetchall()
