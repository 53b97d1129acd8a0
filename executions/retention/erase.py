"""Erasing, now, every execution that is about one person, and what their earlier executions left behind."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet

from executions.database import clock, sql
from executions.engine import after_end, control, expiry, last_steps
from executions.engine.starting import idempotency_keys
from executions.errors import Conflict, NotFound, error_object
from executions.formats import search_values
from executions.models import ENDED, AuditEntry, Execution, IdempotencyKey, Operation, WaitingFor
from executions.models.idempotency_key import ResultCopy
from executions.models.purge import SearchTrace
from executions.retention import erase_reasons, erase_schedules, outline_names
from executions.retention.erase_matches import Listed, Matches, Subject, batches, keys_with_data

MOST_EXECUTIONS = 10_000
NEAR_MATCHES_PER_VALUE = 20
_STOPPED = error_object("Execution.Erased", "Stopped and erased by an admin.")

# Writes the audit entries for these executions, given each one's function.
Record = Callable[[dict[UUID, str]], None]


@dataclass(frozen=True)
class ListedKey:
    id: int
    scope: str
    key: str


@dataclass
class Receipt:
    """What went and what stayed or, for a dry run, what would. It is never stored: it names the value."""

    search: str
    dry_run: bool
    at: datetime
    preview: str = ""  # stands for what a dry run listed
    erased: list[Listed] = field(default_factory=list)
    stopped: int = 0
    rows: dict[str, int] = field(default_factory=dict)  # by kind, such as events or idempotency_keys
    removed_earlier: int = 0  # executions already gone, whose idempotency keys and audit reasons go now
    erased_keys: list[ListedKey] = field(default_factory=list)  # the idempotency keys that those had left
    map_names: int = 0  # operations on functions' maps that had the value in their name
    unguarded: int = 0  # erased executions that no idempotency key would keep a redelivered event from starting again
    near_matches: list[Listed] = field(default_factory=list)  # their value differs only in case
    kept_by_hold: list[Listed] = field(default_factory=list)
    kept_for_others: list[Listed] = field(default_factory=list)  # children that have another value
    kept_copies: list[Listed] = field(default_factory=list)  # they invoked an erased one, or got its stored result
    kept_keys: list[int] = field(default_factory=list)  # they may hold the person's data, but were taken elsewhere
    kept_key_details: list[ListedKey] = field(default_factory=list)
    erased_schedules: list[erase_schedules.ListedSchedule] = field(default_factory=list)  # their input has the value
    kept_schedules: list[erase_schedules.ListedSchedule] = field(default_factory=list)  # the same, but declared in code
    more: bool = False  # it reached MOST_EXECUTIONS

    @property
    def erases_something(self) -> bool:
        return bool(self.erased or self.removed_earlier or self.erased_schedules or self.map_names)

    @property
    def shared(self) -> int:
        """How many of the erased executions have another value of the field too."""
        return sum(len(set(map(search_values.comparable, row.values))) > 1 for row in self.erased)


class Erasure:
    """One preview, or one erase."""

    def __init__(self, field_name: str, value: str, *, dry_run: bool) -> None:
        self.receipt = Receipt(f"{field_name}={value}", dry_run, clock.now())
        self._subject = Subject(field_name, value)
        self._guarded: set[UUID] = set()
        self._copies: set[UUID] = set()
        self._jobs: set[UUID] = set()
        self._taken_keys: set[int] = set()
        self._read_keys: set[int] = set()

    def preview(self) -> Receipt:
        matches, earlier = self._subject.matches(MOST_EXECUTIONS), self._subject.removed_earlier()
        self.receipt.stopped = sum(row.status not in ENDED for row in matches.free)
        for batch in batches(matches.free):
            self._note(batch)
        for ids in batches(earlier):
            self._note_left_by(ids)
        receipt, subject = self.receipt, self._subject
        receipt.erased_schedules, receipt.kept_schedules = erase_schedules.find(subject.field, subject.value)
        receipt.map_names = outline_names.count(subject.value)
        receipt.preview = _fingerprint(receipt.search, matches, earlier + [row.id for row in receipt.erased_schedules])
        return self._summed_up(matches)

    def carry_out(self, record: Record) -> Receipt:
        """`record` is called in the transaction that removes each batch."""
        # Schedules go first, so that none starts another execution meanwhile.
        receipt, subject = self.receipt, self._subject
        receipt.erased_schedules, receipt.kept_schedules = erase_schedules.erase(subject.field, subject.value)
        # Again and again, for children that started, or retries that came, meanwhile.
        while (matches := self._subject.matches(MOST_EXECUTIONS - len(self.receipt.erased))).free:
            # Parents stop first, so that none reacts to its child's end. Children go first, so that none is orphaned.
            for row in _queued_first(matches.free):
                self._stop(row)
            for batch in batches(matches.free[::-1]):
                last_steps.kill([row.id for row in batch])
                self._remove(batch, record)
        for ids in batches(self._subject.removed_earlier()):
            with sql.atomic():
                self._note_left_by(ids)
                self._clear_what_outlives(ids)
                known = dict(AuditEntry.objects.filter(execution_id__in=ids).values_list("execution_id", "function"))
                record({execution_id: known.get(execution_id, "") for execution_id in ids})
        receipt.map_names = outline_names.erase(subject.value)
        self._disinherit(matches.others)
        erase_reasons.forget_of_jobs(self._jobs, self._subject.value)
        empty_write_ahead_log()
        return self._summed_up(matches)

    def _stop(self, row: Listed) -> None:
        with suppress(Conflict, NotFound):
            if row.status not in ENDED:
                control.stop(row.id, _STOPPED, kill=True)
                self.receipt.stopped += 1
        for ended in Execution.objects.filter(id=row.id, awaited=True, due_at__isnull=False):
            after_end.run(ended)  # a caller that stays must not wait for it for ever

    def _remove(self, batch: Sequence[Listed], record: Record) -> None:
        with sql.atomic():
            rows = Execution.objects.select_for_update().filter(id__in=[row.id for row in batch]).order_by("id")
            ended = {row_id for row_id, status in rows.values_list("id", "status") if status in ENDED}
            ids = sorted(ended - expiry.holds(ended).keys())
            listed = self._subject.listed(ids)
            self._note(listed)
            expiry.remove(ids)
            self._clear_what_outlives(ids)
            record({row.id: row.function for row in listed})
        # A step that was still running may have taken an idempotency key before it could see the deletion.
        idempotency_keys.erase(IdempotencyKey.objects.filter(execution_id__in=ids, erased=False))

    def _clear_what_outlives(self, ids: Sequence[UUID]) -> None:
        idempotency_keys.erase(IdempotencyKey.objects.filter(execution_id__in=ids))
        erase_reasons.forget_of_executions(ids)
        SearchTrace.objects.filter(execution_id__in=ids).delete()
        self._jobs |= erase_reasons.jobs_with(ids)

    def _disinherit(self, others: list[Listed]) -> None:
        """Someone else's execution stays, but the value that it inherited is this person's data."""
        rows = self._subject.rows()
        for ids in batches([row.id for row in others if self._subject.is_theirs[row.id] is False]):
            free = set(ids) - expiry.holds(ids).keys()
            erase_reasons.remove_value(AuditEntry.objects.filter(execution_id__in=free), self._subject.value)
            rows.filter(execution_id__in=free).delete()

    def _note(self, batch: Sequence[Listed]) -> None:
        ids = [row.id for row in batch]
        self.receipt.erased += batch
        for name, model in expiry.parts().items():
            count = model._base_manager.filter(execution_id__in=ids).count()
            self.receipt.rows[name] = self.receipt.rows.get(name, 0) + count
        keys = IdempotencyKey.objects.filter(execution_id__in=ids)
        self._note_keys(keys)
        guards = keys.in_force(clock.now()).filter(kind=idempotency_keys.FUNCTION)
        self._guarded.update(guards.values_list("execution_id", flat=True))
        read = ResultCopy.objects.filter(execution_id__in=ids, key__erased=False)
        self._read_keys.update(read.values_list("key", flat=True))
        self._copies.update(row.parent for row in batch if row.parent)
        self._copies.update(Operation.objects.filter(child_id__in=ids).values_list("execution_id", flat=True))

    def _note_left_by(self, ids: Sequence[UUID]) -> None:
        keys = keys_with_data().filter(execution_id__in=ids)
        self.receipt.removed_earlier += len(ids)
        self.receipt.erased_keys += _listed_keys(keys)
        self._note_keys(keys)

    def _note_keys(self, keys: "QuerySet[IdempotencyKey]") -> None:
        taken = keys.values_list("id", flat=True)
        self._taken_keys.update(taken)
        self._copies.update(ResultCopy.objects.filter(key__in=taken).values_list("execution_id", flat=True))

    def _summed_up(self, matches: Matches) -> Receipt:
        receipt, subject = self.receipt, self._subject
        receipt.erased.sort(key=lambda row: row.id)
        receipt.rows["idempotency_keys"] = len(self._taken_keys)
        receipt.rows.pop("result_copies", None)
        guarded = {row.chain for row in receipt.erased if row.id in self._guarded}
        receipt.unguarded = len({row.chain for row in _topmost(receipt.erased)} - guarded)
        receipt.kept_by_hold, receipt.kept_for_others, receipt.more = matches.held, matches.others, matches.more
        receipt.kept_copies = [row for row in subject.listed(self._copies - subject.is_theirs.keys()) if row.name]
        receipt.near_matches = subject.near_matches(NEAR_MATCHES_PER_VALUE)
        receipt.kept_keys = sorted((self._read_keys | subject.doubtful_keys()) - self._taken_keys)
        for ids in batches(receipt.kept_keys):
            receipt.kept_key_details += _listed_keys(IdempotencyKey.objects.filter(id__in=ids))
        return receipt


def _listed_keys(keys: "QuerySet[IdempotencyKey]") -> list[ListedKey]:
    return [ListedKey(*columns) for columns in keys.order_by("id").values_list("id", "scope", "key")]


def _queued_first(rows: list[Listed]) -> list[Listed]:
    """Otherwise each stop would hand its slot to the next of them, which would begin before it is stopped in turn."""
    queueing = Execution.objects.filter(waiting_for=WaitingFor.SLOT, awaited=False).values_list("id", flat=True)
    queued = {row_id for batch in batches(rows) for row_id in queueing.filter(id__in=[row.id for row in batch])}
    return sorted(rows, key=lambda row: row.id not in queued)


def _topmost(rows: list[Listed]) -> list[Listed]:
    ids = {row.id for row in rows}
    return [row for row in rows if row.parent not in ids]


def _fingerprint(search: str, matches: Matches, earlier: list[UUID]) -> str:
    """Children and successors are left out, or an invoke or a continue_as_new would spoil every preview."""
    groups = [sorted({row.chain.hex for row in _topmost(rows)}) for rows in (matches.free, matches.held)]
    return hashlib.sha256(ascii((search, groups, earlier)).encode()).hexdigest()[:32]


def empty_write_ahead_log() -> None:
    """SQLite's log keeps old copies of pages. Writers wait while it is emptied, so it gives readers only a moment."""
    if not sql.is_postgres() and not connection.in_atomic_block:
        ((usual,),) = sql.run("PRAGMA busy_timeout")
        sql.run("PRAGMA busy_timeout = 2000")
        try:
            sql.run("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            sql.run(f"PRAGMA busy_timeout = {usual}")
