"""What is stored, what is past retention, and what a purge or a changed retention would remove."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from django.db.models import BigIntegerField, Count, Func, Min, Model, Q, QuerySet, Sum

from executions.database import clock
from executions.models import Event, Execution, FunctionVersion, LogLine, Operation, fields
from executions.models.purge import Purge, PurgeCount
from executions.retention import change as retention_change
from executions.retention import purge
from executions.retention.purge import Functions

_PAYLOAD_COLUMNS: dict[type[Model], tuple[str, ...]] = {
    Event: ("payload", "error", "details"),
    Operation: ("result", "error"),
    LogLine: ("message",),
}


class _Bytes(Func):
    template = "COALESCE(OCTET_LENGTH(%(expressions)s), 0)"

    def as_sqlite(self, compiler: Any, connection: Any, **more: Any) -> Any:
        return self.as_sql(compiler, connection, template="COALESCE(LENGTH(CAST(%(expressions)s AS BLOB)), 0)", **more)


def bytes_by_function(executions: "QuerySet[Execution]") -> Counter[str]:
    """Of payloads, errors and log lines: the rows and indexes around them are not counted."""
    sizes: Counter[str] = Counter()
    for model, columns in _PAYLOAD_COLUMNS.items():
        rows = model._base_manager.filter(execution_id__in=executions.values("id")).values_list("execution__function")
        sums = {f"bytes_{name}": Sum(_Bytes(fields.Stored(name), output_field=BigIntegerField())) for name in columns}
        for function, *parts in rows.annotate(**sums):
            sizes[function] += int(sum(parts))
    return sizes


@dataclass(frozen=True)
class Expired:
    function: str
    executions: int
    bytes: int


@dataclass(frozen=True)
class PurgePreview(purge.Counted):
    bytes: int
    functions: list[Expired]


def purge_preview(functions: Functions) -> PurgePreview:
    now = clock.now()
    expired = purge.expired_executions(now, functions)
    counts = dict(expired.values_list("function").annotate(count=Count("*")))
    sizes = bytes_by_function(expired) if counts else Counter()
    rows = [Expired(name, counts[name], sizes[name]) for name in sorted(counts)]
    keys = purge.expired_keys(now, functions).count()
    return PurgePreview(now, sum(counts.values()), keys, sum(row.bytes for row in rows), rows)


@dataclass(frozen=True)
class PurgeProgress:
    id: int
    requested_by: str
    requested_at: datetime
    finished_at: datetime | None
    executions: int
    keys: int
    total: int
    done: int


def progress(of: Purge) -> PurgeProgress:
    total = of.executions + of.keys
    done = max(0, total - purge.remaining(of))
    return PurgeProgress(of.id, of.requested_by, of.requested_at, of.finished_at, of.executions, of.keys, total, done)


@dataclass(frozen=True)
class Purged:
    day: date  # in UTC
    function: str  # empty for idempotency keys that belong to no durable function
    executions: int
    keys: int


def history(functions: Functions, days: int) -> list[Purged]:
    """The latest day first. `days` counts today."""
    rows = PurgeCount.objects.filter(day__gt=clock.now().astimezone(UTC).date() - timedelta(days=days))
    if functions is not None:
        rows = rows.filter(function__in=functions)
    return [Purged(row.day, row.function, row.executions, row.keys) for row in rows.order_by("-day", "function")]


@dataclass(frozen=True)
class Stored:
    function: str
    retention_days: int
    next_expiry: datetime | None
    executions: int = 0
    expiring_in_a_day: int = 0
    expiring_in_a_week: int = 0
    on_hold: int = 0
    with_other_retention: int = 0


def stored(functions: Functions) -> list[Stored]:
    now = clock.now()
    versions, rows = FunctionVersion.objects.select_related("function"), Execution.objects.retained(now)
    if functions is not None:
        versions, rows = versions.filter(function__in=functions), rows.filter(function__in=functions)
    newest_last = sorted(versions, key=lambda version: (version.deployed, version.rank))
    days = {version.function_id: version.configuration("retention_days") for version in newest_last}
    totals: dict[str, Counter[str]] = {name: Counter() for name in days}
    groups = rows.values_list("function", "retention_days").annotate(
        every=Count("*"),
        soon=Count("id", filter=Q(purge_at__lte=now + timedelta(days=1))),
        later=Count("id", filter=Q(purge_at__lte=now + timedelta(days=7))),
        held=Count("id", filter=Q(on_hold=True)),
        first=Min("purge_at"),
    )
    next_expiry: dict[str, datetime] = {}
    for name, kept_for, count, soon, later, held, first in groups:
        other = count if kept_for != days.setdefault(name, kept_for) else 0
        counts = totals.setdefault(name, Counter())
        counts.update(executions=count, on_hold=held, with_other_retention=other)
        counts.update(expiring_in_a_day=soon, expiring_in_a_week=later)
        if first:
            next_expiry[name] = min(first, next_expiry.get(name, first))
    return [Stored(name, days[name], next_expiry.get(name), **totals[name]) for name in sorted(totals)]


@dataclass(frozen=True)
class ChangePreview:
    function: str
    retention_days: int
    executions: int
    shortened: int
    expiring: int  # at once, unless a parent keeps them
    expiring_bytes: int


def change_preview(function: str) -> ChangePreview:
    days = retention_change.present_days(function)
    rows = retention_change.differing(function, days)
    past = Q(purge_at__isnull=False, ended_at__lte=clock.now() - timedelta(days=days))
    counts = rows.aggregate(
        executions=Count("*"),
        shortened=Count("id", filter=Q(retention_days__gt=days)),
        expiring=Count("id", filter=past),
    )
    return ChangePreview(function, days, **counts, expiring_bytes=bytes_by_function(rows.filter(past))[function])
