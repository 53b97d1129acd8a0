"""Deleting what is past retention, in short transactions that may be interrupted between any two."""

import time
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any

from django.db.models import QuerySet

from executions.engine import clock, expiry, sql
from executions.models import Execution, IdempotencyKey
from executions.models.purge import Purge

BATCH_EXECUTIONS, BATCH_EVENTS, BATCH_KEYS = 40, 1000, 200
# After a batch it rests this many times as long, so that running executions keep most of the database's time.
_REST = 5
_LONGEST_REST_SECONDS = 1
_REQUESTS_KEPT = timedelta(days=30)

Functions = Collection[str] | None  # None for all


def expired_executions(moment: datetime, functions: Functions = None) -> "QuerySet[Execution]":
    rows = Execution.objects.filter(purge_at__lte=moment)
    return rows if functions is None else rows.filter(function__in=functions)


def expired_keys(moment: datetime, functions: Functions = None) -> "QuerySet[IdempotencyKey]":
    rows = IdempotencyKey.objects.filter(expires_at__lte=moment)
    return rows if functions is None else rows.filter(kind=IdempotencyKey.Kind.FUNCTION, scope__in=functions)


def work() -> bool:
    """The scheduler's task. It covers every requested purge too."""
    removed = _batch(clock.now(), None)
    for request in Purge.objects.filter(finished_at=None):
        _close_if_done(request)
    return removed > 0


def request(requested_by: str, functions: Functions = None) -> Purge:
    now = clock.now()
    names: Any = None if functions is None else sorted(functions)
    Purge.objects.filter(finished_at__lt=now - _REQUESTS_KEPT).delete()
    return Purge.objects.create(
        requested_by=requested_by,
        requested_at=now,
        functions=names,
        executions=expired_executions(now, functions).count(),
        keys=expired_keys(now, functions).count(),
    )


def carry_out(purge: Purge) -> Iterator[int]:
    """Yields how many executions and keys each batch removed. What the caller leaves, the scheduler finishes."""
    while not _close_if_done(purge):
        if not (removed := _batch(purge.requested_at, purge.functions)):
            time.sleep(0.05)  # another process holds what is left
        yield removed


def remaining(purge: Purge) -> int:
    return 0 if purge.finished_at else sum(rows.count() for rows in _covered(purge))


def _covered(purge: Purge) -> "tuple[QuerySet[Any], ...]":
    return expired_executions(purge.requested_at, purge.functions), expired_keys(purge.requested_at, purge.functions)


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
        rows = list(oldest.values_list("id", "last_event")[:BATCH_EXECUTIONS])
        events_before = accumulate((events for _, events in rows), initial=0)
        ids = [row_id for (row_id, _), before in zip(rows, events_before, strict=False) if before < BATCH_EVENTS]
        expiry.remove(ids)
    return len(ids)


def _remove_keys(expired: "QuerySet[IdempotencyKey]") -> int:
    oldest = expired.order_by("expires_at").values_list("id", flat=True)
    if not oldest[:1]:
        return 0
    with sql.atomic():
        ids = list(oldest.select_for_update(skip_locked=True)[:BATCH_KEYS])
        return IdempotencyKey.objects.filter(id__in=ids).delete()[0]
