"""The idempotency keys that guard a function's starts, and what becomes of any key when its data must go."""

from collections.abc import Collection
from datetime import datetime, timedelta
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet

from executions.database import clock, sql
from executions.engine.starting.key_expressions import Key, extract
from executions.models import Execution, FunctionVersion, IdempotencyKey

__all__ = ["FUNCTION", "erase", "extract", "follow", "follow_locked", "release", "release_taken_by", "take"]

FUNCTION = IdempotencyKey.Kind.FUNCTION


def take(version: FunctionVersion, key: Key, execution: Execution, now: datetime) -> IdempotencyKey | None:
    """Give the key to a new execution or, if it is taken, count a duplicate and return its row. Needs a transaction.

    An invoke goes on to lock the execution that has the key, so it does that first: that execution's end locks the
    execution and then its key, and the opposite order would deadlock.
    """
    identity = {"kind": FUNCTION, "scope": version.function_id, "digest": key.digest}
    outcome: Any = {"version": execution.version, "status": execution.status}
    fresh = IdempotencyKey(
        **identity,
        key=key.readable,
        created_at=now,
        execution_id=execution.id,
        expires_after=version.idempotency_expires_after,
        outcome=outcome,
    )
    while True:
        # On PostgreSQL this waits for a concurrent start with the same key to commit or roll back.
        IdempotencyKey.objects.bulk_create([fresh], ignore_conflicts=True)
        rows = IdempotencyKey.objects.filter(**identity)
        if execution.parent_id:
            holder = rows.values_list("execution_id", flat=True).first()
            list(Execution.objects.select_for_update().filter(id__in=[holder]).values_list("id"))
            rows = rows.filter(execution_id__in=[holder])
        row = rows.select_for_update().first()
        if row is None:
            continue
        if row.execution_id == execution.id:
            return None
        if row.finished_at is None:  # or its execution has ended and `after_end` is still to run
            for first in Execution.objects.filter(id__in=[row.execution_id], ended_at__isnull=False):
                _copy_state(row, first)
        if row.expires_at is None or row.expires_at > now:
            IdempotencyKey.objects.filter(id=row.id).update(duplicates=F("duplicates") + 1)
            return row
        row.delete()


def follow(execution_id: UUID) -> None:
    """Start the key's expiry when its execution ends, and call it off when that is retried or put on hold."""
    with sql.atomic():
        follow_locked(list(Execution.objects.select_for_update().filter(id=execution_id).values_list("id", flat=True)))


def follow_locked(execution_ids: Collection[UUID], *, only_unfinished: bool = False) -> None:
    """`follow`, for executions that the caller has locked."""
    rows = IdempotencyKey.objects.filter(kind=FUNCTION, execution_id__in=execution_ids).select_related("execution")
    for row in rows.filter(expires_at=None) if only_unfinished else rows:
        assert row.execution is not None
        _copy_state(row, row.execution)
        IdempotencyKey.objects.filter(id=row.id).update(
            finished_at=row.finished_at, expires_at=row.expires_at, outcome=row.outcome
        )


def _copy_state(row: IdempotencyKey, execution: Execution) -> None:
    row.finished_at = execution.ended_at
    row.outcome = {"version": execution.version, "status": execution.status}
    if execution.ended_at and row.expires_after:
        row.expires_at = execution.ended_at + timedelta(seconds=row.expires_after)
    else:
        row.expires_at = None if execution.on_hold else execution.expires_at


def release(key_id: int) -> bool:
    return IdempotencyKey.objects.filter(id=key_id).delete()[0] > 0


def release_taken_by(execution_id: UUID, step_ids: Collection[str]) -> None:
    """The work of these steps has been reversed, so doing it again is no duplicate."""
    remaining = iter(step_ids)
    while some := list(islice(remaining, 500)):
        IdempotencyKey.objects.filter(execution_id=execution_id, step_id__in=some).delete()


def erase(rows: "QuerySet[IdempotencyKey]") -> None:
    """Leave only the hashes. Work in progress counts as done, or a redelivery would bring its data back."""
    now = clock.now()
    unfinished = rows.exclude(kind=FUNCTION).filter(finished_at=None)
    for seconds in set(unfinished.values_list("expires_after", flat=True)):
        expires_at = now + timedelta(seconds=seconds) if seconds else F("expires_at")
        unfinished.filter(expires_after=seconds).update(finished_at=now, expires_at=expires_at)
    rows.update(key="", result=None, unstored="", holder=None, held_until=None, erased=True)
