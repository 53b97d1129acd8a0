"""Erasing, now, every execution that has one value in a search field.

Children inherit their parent's search fields, so the match finds them too.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db import connection

from executions.engine import after_end, clock, control, expiry, idempotency_keys, sql
from executions.errors import Conflict, NotFound, error_object
from executions.models import AuditEntry, Execution, IdempotencyKey, Operation, SearchField
from executions.models.idempotency_key import ResultCopy
from executions.models.job import Job, JobItem

MOST_EXECUTIONS = 10_000
_BATCH = 100
_STOPPED = error_object("Execution.Erased", "Stopped and erased by an admin.")


@dataclass(frozen=True)
class Listed:
    id: UUID
    function: str
    name: str  # empty past its retention
    status: str

    @classmethod
    def of(cls, execution: Execution) -> "Listed":
        expired = execution.purge_at is not None and execution.purge_at <= clock.now()
        return cls(execution.id, execution.function, "" if expired else execution.name, execution.status)


@dataclass
class Receipt:
    """What went and what stayed or, for a dry run, what would. It is never stored: it names the value."""

    search: str
    dry_run: bool
    at: datetime
    erased: list[Listed] = field(default_factory=list)
    stopped: int = 0
    rows: dict[str, int] = field(default_factory=dict)  # by kind, such as events or idempotency_keys
    kept_by_hold: list[Listed] = field(default_factory=list)
    kept_copies: list[Listed] = field(default_factory=list)  # they invoked an erased one, or got its stored result
    kept_keys: list[int] = field(default_factory=list)  # an erased one got their result, but they were taken elsewhere
    more: bool = False  # it reached MOST_EXECUTIONS


class Erasure:
    def __init__(self, name: str, value: str, *, dry_run: bool) -> None:
        self.receipt = Receipt(f"{name}={value}", dry_run, clock.now())
        self._matches = SearchField.objects.filter(field=name, value=value).order_by("execution_id")
        self._held: dict[UUID, Listed] = {}
        self._copies: dict[UUID, Listed] = {}
        self._taken_keys: set[int] = set()
        self._read_keys: set[int] = set()

    def preview(self) -> Receipt:
        for batch in self._batches():
            self.receipt.stopped += sum(not execution.ended for execution in batch)
            self._note(batch)
        return self._summed_up()

    def carry_out(self, record: Callable[[list[Execution]], None]) -> Receipt:
        """`record` is called in the transaction that removes each batch."""
        found = True
        while found and not self.receipt.more:  # again for children that started, or retries that came, meanwhile
            found = False
            for batch in self._batches():
                found = True
                for execution in batch:
                    self._stop(execution)
                self._remove([execution.id for execution in batch], record)
        _forget_job_reasons({listed.id for listed in self.receipt.erased})
        empty_write_ahead_log()
        return self._summed_up()

    def _batches(self) -> Iterator[list[Execution]]:
        """The matches that no hold keeps, parents first. Those past retention are still on disk, so they count."""
        matches = self._matches.all()
        while ids := list(matches.values_list("execution_id", flat=True)[:_BATCH]):
            matches = self._matches.filter(execution_id__gt=ids[-1])
            free = self._without_held(list(Execution.objects.filter(id__in=ids).order_by("id")))
            room = MOST_EXECUTIONS - len(self.receipt.erased)
            if free[:room]:
                yield free[:room]
            if len(free) > room:
                self.receipt.more = True
                return

    def _without_held(self, executions: list[Execution]) -> list[Execution]:
        held = expiry.holds([execution.id for execution in executions])
        self._held |= {execution.id: Listed.of(execution) for execution in executions if execution.id in held}
        return [execution for execution in executions if execution.id not in held]

    def _stop(self, execution: Execution) -> None:
        with suppress(Conflict, NotFound):
            if not execution.ended:
                control.stop(execution.id, _STOPPED, kill=True)
                self.receipt.stopped += 1
        for ended in Execution.objects.filter(id=execution.id, awaited=True, due_at__isnull=False):
            after_end.run(ended)  # a caller that stays must not wait for it for ever

    def _remove(self, ids: list[UUID], record: Callable[[list[Execution]], None]) -> None:
        with sql.atomic():
            locked = list(Execution.objects.select_for_update().filter(id__in=ids).order_by("id"))
            batch = [execution for execution in self._without_held(locked) if execution.ended]
            ids = [execution.id for execution in batch]
            self._note(batch)
            idempotency_keys.erase(IdempotencyKey.objects.filter(execution_id__in=ids))
            expiry.remove(ids)
            # Who did what stays. Reasons and approvers' comments are free text, which may name the person.
            AuditEntry.objects.filter(execution_id__in=ids).exclude(reason="").update(reason="")
            record(batch)
        # A step that was still running may have taken a key before it could see the deletion.
        idempotency_keys.erase(IdempotencyKey.objects.filter(execution_id__in=ids, erased=False))

    def _note(self, batch: list[Execution]) -> None:
        ids = [execution.id for execution in batch]
        self.receipt.erased += map(Listed.of, batch)
        for name, model in expiry.parts().items():
            count = model._base_manager.filter(execution_id__in=ids).count()
            self.receipt.rows[name] = self.receipt.rows.get(name, 0) + count
        taken = IdempotencyKey.objects.filter(execution_id__in=ids).values_list("id", flat=True)
        self._taken_keys.update(taken)
        self._read_keys.update(
            ResultCopy.objects.filter(execution_id__in=ids, key__erased=False).values_list("key", flat=True)
        )
        retained = Execution.objects.retained(clock.now())
        for holders in (
            [execution.parent_id for execution in batch],
            Operation.objects.filter(child_id__in=ids).values("execution_id"),
            ResultCopy.objects.filter(key__in=taken).values("execution_id"),
        ):
            self._copies |= {row.id: Listed.of(row) for row in retained.filter(id__in=holders)}

    def _summed_up(self) -> Receipt:
        receipt = self.receipt
        erased = {listed.id for listed in receipt.erased}
        receipt.rows["idempotency_keys"] = len(self._taken_keys)
        receipt.rows.pop("result_copies", None)
        receipt.kept_by_hold = [listed for listed in self._held.values() if listed.id not in erased]
        receipt.kept_copies = [
            row for row in self._copies.values() if row.id not in erased and row.id not in self._held
        ]
        receipt.kept_keys = sorted(self._read_keys - self._taken_keys)
        return receipt


def without(value: str, text: str) -> str:
    return re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "[erased]", text, flags=re.IGNORECASE)


def _forget_job_reasons(erased: Collection[UUID]) -> None:
    """A bulk job's reason is about these executions only if the job had no others."""
    for job_id in Job.objects.filter(total__range=(1, len(erased))).exclude(reason="").values_list("id", flat=True):
        if all(item in erased for item in JobItem.objects.filter(job_id=job_id).values_list("execution_id", flat=True)):
            Job.objects.filter(id=job_id).update(reason="")
            AuditEntry.objects.filter(execution_id=None, details__contains=str(job_id)).update(reason="")


def empty_write_ahead_log() -> None:
    """SQLite's log keeps old copies of pages. Writers wait while it is emptied, so it gives readers only a moment."""
    if not sql.is_postgres() and not connection.in_atomic_block:
        ((usual,),) = sql.run("PRAGMA busy_timeout")
        sql.run("PRAGMA busy_timeout = 2000")
        try:
            sql.run("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            sql.run(f"PRAGMA busy_timeout = {usual}")
