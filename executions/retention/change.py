"""Applying a function's present retention to the executions that started under another."""

from datetime import timedelta

from django.db.models import Case, F, QuerySet, When

from executions.database import clock, sql
from executions.engine import expiry, functions
from executions.engine.starting import idempotency_keys
from executions.models import Execution

_BATCH = 200


def present_days(function: str) -> int:
    return functions.versions(function)[0].configuration("retention_days")


def differing(function: str, days: int) -> "QuerySet[Execution]":
    """What is past its retention is gone, and a longer one does not bring it back."""
    return Execution.objects.retained(clock.now()).filter(function=function).exclude(retention_days=days)


def apply(function: str, days: int) -> int:
    """Returns how many executions it changed. If it is interrupted, calling it again does the rest."""
    changed, after = 0, None
    expires_at = F("ended_at") + timedelta(days=days)
    while True:
        with sql.atomic():
            left = differing(function, days).select_for_update().order_by("id")
            batch = left.filter(id__gt=after) if after else left
            rows = list(batch.values_list("id", "parent_id", "has_children", "keyed")[:_BATCH])
            if not rows:
                return changed
            Execution.objects.filter(id__in=[row[0] for row in rows]).update(
                retention_days=days,
                expires_at=expires_at,
                purge_at=Case(When(on_hold=False, parent=None, then=expires_at)),
                revision=F("revision") + 1,  # so that a running invocation reads its new retention
            )
            idempotency_keys.follow_locked([row_id for row_id, *_, keyed in rows if keyed])
            for row_id, parent_id, has_children, _ in rows:
                if parent_id or has_children:
                    expiry.refresh(row_id)
        changed, after = changed + len(rows), rows[-1][0]
