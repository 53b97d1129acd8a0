"""Deleting what is past retention, in short transactions that may be interrupted between any two."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Any

from django.db import connection
from django.db.models import QuerySet

from executions.database import clock, sql
from executions.engine import expiry
from executions.engine.starting import search_traces
from executions.models import Execution, IdempotencyKey
from executions.models.purge import Purge, PurgeCount

BATCH_EXECUTIONS, BATCH_EVENTS, BATCH_KEYS = 40, 1000, 200
# After a batch it rests this many times as long, so that running executions keep most of the database's time.
_REST = 5
_LONGEST_REST_SECONDS = 1
_REQUESTS_KEPT = timedelta(days=30)

Functions = Collection[str] | None  # None for all
_COUNT = f"""INSERT INTO {PurgeCount._meta.db_table} AS c (day, function, executions, keys) VALUES (%s, %s, %s, %s)
    ON CONFLICT (day, function)
    DO UPDATE SET executions = c.executions + excluded.executions, keys = c.keys + excluded.keys"""


@dataclass(frozen=True)
class Counted:
    """What was past retention at one moment."""

    at: datetime
    executions: int
    keys: int


def expired_executions(moment: datetime, functions: Functions = None) -> "QuerySet[Execution]":
    rows = Execution.objects.filter(purge_at__lte=moment)
    return rows if functions is None else rows.filter(function__in=functions)


def expired_keys(moment: datetime, functions: Functions = None) -> "QuerySet[IdempotencyKey]":
    rows = IdempotencyKey.objects.filter(expires_at__lte=moment)
    return rows if functions is None else rows.filter(kind=IdempotencyKey.Kind.FUNCTION, scope__in=functions)


def work() -> bool:
    """The scheduler's task. It covers every requested purge too."""
    now, removed = clock.now(), 0
    if sql.any_due(Execution, "purge_at", now) or sql.any_due(IdempotencyKey, "expires_at", now):
        removed = _batch(now, None)
    for request in sql.select(Purge, "finished_at IS NULL", []):
        _close_if_done(request)
    return removed > 0


def count(moment: datetime, functions: Functions) -> Counted:
    return Counted(moment, expired_executions(moment, functions).count(), expired_keys(moment, functions).count())


def request(requested_by: str, functions: Functions = None, counted: Counted | None = None) -> Purge:
    """Given what a preview `counted`, the purge is of exactly that, even if the scheduler has since done some of it."""
    now = clock.now()
    counted = counted or count(now, functions)
    names: Any = None if functions is None else sorted(functions)
    Purge.objects.filter(finished_at__lt=now - _REQUESTS_KEPT).delete()
    return Purge.objects.create(
        requested_by=requested_by,
        requested_at=now,
        previewed_at=counted.at,
        functions=names,
        executions=counted.executions,
        keys=counted.keys,
    )


def carry_out(purge: Purge) -> Iterator[int]:
    """Yields how many executions and keys each batch removed. What the caller leaves, the scheduler finishes."""
    while not _close_if_done(purge):
        if not (removed := _batch(purge.cutoff, purge.functions)):
            time.sleep(0.05)  # another process holds what is left
        yield removed


def remaining(purge: Purge) -> int:
    return 0 if purge.finished_at else sum(rows.count() for rows in _covered(purge))


def _covered(purge: Purge) -> "tuple[QuerySet[Any], ...]":
    return expired_executions(purge.cutoff, purge.functions), expired_keys(purge.cutoff, purge.functions)


def _close_if_done(purge: Purge) -> bool:
    if any(rows.exists() for rows in _covered(purge)):
        return False
    purge.finished_at = clock.now()
    Purge.objects.filter(id=purge.id, finished_at=None).update(finished_at=purge.finished_at)
    return True


def _batch(moment: datetime, functions: Functions) -> int:
    began = time.monotonic()
    removed = _remove_keys(expired_keys(moment, functions)) + _remove_executions(expired_executions(moment, functions))
    if removed:
        time.sleep(min((time.monotonic() - began) * _REST, _LONGEST_REST_SECONDS))
    return removed


def _remove_executions(expired: "QuerySet[Execution]") -> int:
    # Look first: on SQLite even an empty transaction would queue for the write lock.
    if not expired.order_by("purge_at").values_list("id")[:1]:
        return 0
    with sql.atomic():
        oldest = expired.select_for_update(skip_locked=True).order_by("purge_at")
        rows = list(oldest.values_list("id", "function", "last_event", named=True)[:BATCH_EXECUTIONS])
        events_before = accumulate((row.last_event for row in rows), initial=0)
        batch = [row for row, before in zip(rows, events_before, strict=False) if before < BATCH_EVENTS]
        expiry.remove([row.id for row in batch])
        _add_to_history(executions=[row.function for row in batch])
    return len(batch)


def _remove_keys(expired: "QuerySet[IdempotencyKey]") -> int:
    oldest = expired.order_by("expires_at").values_list("id", "kind", "scope", "execution_id", named=True)
    if not oldest.values_list("id")[:1]:
        return 0
    with sql.atomic():
        batch = list(oldest.select_for_update(skip_locked=True)[:BATCH_KEYS])
        IdempotencyKey.objects.filter(id__in=[row.id for row in batch]).delete()
        search_traces.drop_unneeded({row.execution_id for row in batch})
        _add_to_history(keys=[row.scope if row.kind == IdempotencyKey.Kind.FUNCTION else "" for row in batch])
    return len(batch)


def _add_to_history(executions: Collection[str] = (), keys: Collection[str] = ()) -> None:
    """Each is the function of one deleted row. Taking functions in order keeps two purges from a deadlock."""
    day, of_executions, of_keys = clock.now().astimezone(UTC).date(), Counter(executions), Counter(keys)
    with connection.cursor() as cursor:
        for function in sorted(of_executions | of_keys):
            cursor.execute(_COUNT, [day, function, of_executions[function], of_keys[function]])
