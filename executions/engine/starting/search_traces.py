"""Leaving a way for an erase to find what outlives an execution: its idempotency keys and its audit reasons."""

from collections import defaultdict
from collections.abc import Collection
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from executions.database import clock
from executions.formats import search_values
from executions.models import AuditEntry, IdempotencyKey, SearchField
from executions.models.purge import SearchTrace


def _leaves_text() -> Q:
    keys = IdempotencyKey.objects.filter(execution_id=OuterRef("execution_id"), erased=False)
    reasons = AuditEntry.objects.filter(execution_id=OuterRef("execution_id")).exclude(reason="")
    return Q(Exists(keys.exclude(kind=IdempotencyKey.Kind.FUNCTION))) | Q(Exists(reasons))


def leave(execution_ids: Collection[UUID]) -> None:
    """Call it just before these executions are removed."""
    # Someone who deletes an execution by hand gives a reason too, which is recorded only afterwards.
    by_hand = Q(execution__purge_at=None) | Q(execution__purge_at__gt=clock.now())
    rows = SearchField.objects.filter(by_hand | _leaves_text(), execution_id__in=execution_ids)
    found: dict[tuple[UUID, UUID | None, str], set[str]] = defaultdict(set)
    for execution_id, parent_id, field, value in rows.values_list(
        "execution_id", "execution__parent", "field", "value"
    ):
        found[execution_id, parent_id, field].add(search_values.comparable(value))
    SearchTrace.objects.bulk_create(
        SearchTrace(
            execution_id=execution_id,
            folded_digest=search_values.digest(field, search_values.folded(value)),
            digest="" if parent_id and len(values) > 1 else search_values.digest(field, value),
        )
        for (execution_id, parent_id, field), values in found.items()
        for value in values
    )


def drop_unneeded(execution_ids: Collection[UUID | None]) -> None:
    """Call it when idempotency keys that these executions took have been deleted."""
    SearchTrace.objects.filter(~_leaves_text(), execution_id__in=execution_ids).delete()
