"""Deleting the audit entries that are older than an admin chose to keep."""

import time
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import QuerySet

from executions.database import clock, sql
from executions.engine import expiry
from executions.engine.starting import search_traces
from executions.models import AuditEntry, Execution
from executions.models.audit import AuditRetention

# These entries are never deleted, or an admin could shorten the trail and leave no sign of it.
CHANGE = "change_audit_retention"
_BATCH = 500
_SWEEP_EVERY = timedelta(hours=1)
_REST_SECONDS = 0.05  # between batches, so that running executions get the write lock


def kept_days() -> int | None:
    """None if they are kept for ever."""
    return AuditRetention.objects.values_list("days", flat=True).first()


def keep_for(days: int | None) -> None:
    if days is None:
        AuditRetention.objects.all().delete()
    else:
        AuditRetention.objects.update_or_create({"days": days, "next_sweep_at": clock.now(), "swept_to_id": 0}, id=1)


def count_expiring(days: int) -> tuple[int, int]:
    """Of the entries that are older than this, how many would go, and how many a hold keeps."""
    old, held = _older_than(days, clock.now()), 0
    level, seen = set(Execution.objects.filter(on_hold=True).values_list("id", flat=True)), set[UUID]()
    while level:  # a hold keeps descendants too
        seen |= level
        ids, level = list(level), set()
        for first in range(0, len(ids), _BATCH):
            batch = ids[first : first + _BATCH]
            held += old.filter(execution_id__in=batch).count()
            level |= set(Execution.objects.filter(parent__in=batch).values_list("id", flat=True)) - seen
    return old.count() - held, held


def work() -> bool:
    """The scheduler's periodic task."""
    now = clock.now()
    if (setting := AuditRetention.objects.filter(next_sweep_at__lte=now).first()) is None:
        return False
    # The last search of a sweep reads the rest of the table, so it is made before any lock is taken.
    old = _older_than(setting.days, now).filter(id__gt=setting.swept_to_id).order_by("id")
    batch = list(old.values_list("id", "execution_id")[:_BATCH])
    more = len(batch) == _BATCH
    progress = {"swept_to_id": batch[-1][0]} if more else {"swept_to_id": 0, "next_sweep_at": now + _SWEEP_EVERY}
    with sql.atomic():
        unchanged = {name: getattr(setting, name) for name in ("days", "next_sweep_at", "swept_to_id")}
        if not AuditRetention.objects.filter(**unchanged).update(**progress):
            return False  # an admin has changed it, or another scheduler is sweeping
        execution_ids = {execution_id for _, execution_id in batch if execution_id}
        held = expiry.holds(execution_ids)
        AuditEntry.objects.filter(id__in=[entry_id for entry_id, about in batch if about not in held]).delete()
        search_traces.drop_unneeded(execution_ids)
    if more:
        time.sleep(_REST_SECONDS)
    return more


def _older_than(days: int, now: datetime) -> QuerySet[AuditEntry]:
    return AuditEntry.objects.filter(at__lt=now - timedelta(days=days)).exclude(action=CHANGE)
