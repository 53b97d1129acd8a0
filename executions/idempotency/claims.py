"""One call's dealings with its key: taking it, or finding it taken, and recording how the work ended."""

import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F

from executions import invoking
from executions.database import clock
from executions.database.outages import require_writable
from executions.engine.starting import idempotency_keys
from executions.engine.starting.key_expressions import Key
from executions.errors import NotFound
from executions.idempotency import holders, origin
from executions.idempotency.errors import PayloadMismatch
from executions.models import Execution, IdempotencyKey
from executions.models.idempotency_key import ResultCopy

_ABANDONED_AFTER = timedelta(days=1)
_LONGEST_LOOK_SECONDS = 0.5


@dataclass(frozen=True)
class Stored:
    """How a key's work ended."""

    result: str | None
    unstored: str = ""


class Claim:
    """Each method is a few single statements, each conditional on what was read, and may be repeated."""

    def __init__(self, scope: str, key: Key, fingerprints: dict[str, str], expires_after: int) -> None:
        self.scope, self.key = scope, key
        self.holder = holders.new()
        self.taken = False
        self._fingerprints, self._expires_after = fingerprints, expires_after
        self._identity = {"kind": IdempotencyKey.Kind.DECORATOR, "scope": scope, "digest": key.digest}
        self._rows = IdempotencyKey.objects.filter(**self._identity)
        self._execution_id, self._step_id = invoking.require().execution_id, origin.step_id.get()
        self._absent_for: dict[int, float] = {}  # seconds, by holder
        self._looked_at = 0.0

    def attempt(self, *, lock: bool) -> Stored | None:
        """Take the key, or return what its finished work left. With neither, someone else is at work.

        A key that will be committed together with its work needs no `lock`: nobody ever sees it unfinished.
        """
        while True:
            row = self._rows.all().first()
            if row is None:
                if lock:
                    holders.lock(self.holder)
                self._insert()
            elif row.holder == self.holder:
                self.taken = True
                if is_deleted(self._execution_id):
                    raise NotFound("The execution that this call belongs to has been deleted.")
                return None
            elif self._has_lapsed(row):
                self._rows.filter(id=row.id, holder=row.holder).delete()
            else:
                return self._as_duplicate(row)

    def look(self, *, count: bool = True) -> Stored | None:
        """What finished work left, without trying to take the key."""
        row = self._rows.in_force(clock.now()).filter(finished_at__isnull=False).first()
        return self._as_duplicate(row, count=count) if row else None

    def _insert(self) -> None:
        fingerprints: Any = self._fingerprints or None
        row = IdempotencyKey(
            **self._identity,
            key=self.key.readable,
            created_at=clock.now(),
            expires_after=self._expires_after,
            execution_id=self._execution_id,
            step_id=self._step_id,
            holder=self.holder,
            fingerprints=fingerprints,
        )
        # On PostgreSQL this waits for a transaction that has inserted the same key.
        IdempotencyKey.objects.bulk_create([row], ignore_conflicts=True)

    def _has_lapsed(self, row: IdempotencyKey) -> bool:
        if row.holder is None:
            return row.expires_at is not None and row.expires_at <= clock.now()
        if holders.is_present(row.holder):
            self._absent_for.clear()
            return False
        # Only time in which the holder could have come back counts, so not an outage between two looks.
        require_writable()
        watched, self._looked_at = min(time.monotonic() - self._looked_at, _LONGEST_LOOK_SECONDS), time.monotonic()
        self._absent_for[row.holder] = self._absent_for.get(row.holder, -watched) + watched
        return self._absent_for[row.holder] >= holders.grace_seconds(row.created_at)

    def _as_duplicate(self, row: IdempotencyKey, *, count: bool = True) -> Stored | None:
        first = row.fingerprints or {}
        if differing := [name for name, digest in self._fingerprints.items() if first.get(name, digest) != digest]:
            raise PayloadMismatch(
                f"{self.scope} was already called with this idempotency key, but with another value for "
                f"{', '.join(map(repr, differing))}."
            )
        if row.finished_at is None:
            return None
        if count:
            count_duplicate(row, self._execution_id)
        return Stored(row.result, row.unstored)

    def finish(self, stored: Stored) -> None:
        """Does nothing if an admin has released or erased the key meanwhile."""
        now = clock.now()
        self._rows.filter(holder=self.holder).update(
            holder=None,
            finished_at=now,
            expires_at=now + timedelta(seconds=self._expires_after),
            result=stored.result,
            unstored=stored.unstored,
        )
        if is_deleted(self._execution_id):  # an erase cannot see a key that is not yet committed
            idempotency_keys.erase(self._rows.filter(execution_id__in=[self._execution_id]))
        self.taken = False

    def free(self) -> None:
        self._rows.filter(holder=self.holder).delete()
        self.taken = False


def is_deleted(execution_id: UUID | None) -> bool:
    return execution_id is not None and not Execution.objects.filter(id=execution_id).exists()


def count_duplicate(row: IdempotencyKey, execution_id: UUID | None) -> None:
    def count() -> None:
        if row.result and execution_id not in (None, row.execution_id) and not is_deleted(execution_id):
            ResultCopy.objects.bulk_create([ResultCopy(execution_id=execution_id, key=row)], ignore_conflicts=True)
        IdempotencyKey.objects.filter(id=row.id).update(duplicates=F("duplicates") + 1)

    # Not in a caller's transaction, which would keep the row locked against other duplicates.
    transaction.on_commit(count, robust=transaction.get_connection().in_atomic_block)


def sweep() -> None:
    """A scheduler task: delete the keys of dead holders that no duplicate has come to take over."""
    cutoff = clock.now() - _ABANDONED_AFTER
    old = IdempotencyKey.objects.filter(holder__isnull=False, created_at__lt=cutoff)
    absent = [holder for holder in old.values_list("holder", flat=True)[:500] if not holders.is_present(holder or 0)]
    if absent:
        time.sleep(holders.grace_seconds(cutoff))
        old.filter(holder__in=[holder for holder in absent if not holders.is_present(holder or 0)]).delete()
