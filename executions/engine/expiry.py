"""When an execution is gone, and removing its rows."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from uuid import UUID

from django.db.models import CASCADE, DateTimeField, Value
from django.db.models.functions import Greatest

from executions.engine import sql, store
from executions.engine.errors import NotFound
from executions.models import Execution


def refresh(execution_id: UUID) -> None:
    """Work out `purge_at` for an execution and its descendants.

    It is the execution's own expiry or, if later, its parent's `purge_at`: a child stays while its parent can run or
    be retried. A running or held execution has none, and so neither have its descendants.
    """
    with suppress(NotFound), sql.atomic():
        execution = store.execution(execution_id, lock=True)
        purge_at = None if execution.on_hold else execution.expires_at
        for parents in Execution.objects.filter(id__in=[execution.parent_id]).values_list("purge_at", flat=True):
            purge_at = max(purge_at, parents) if purge_at and parents else None
        Execution.objects.filter(id=execution.id).update(purge_at=purge_at)
        if execution.has_children:
            _pass_down(execution.id, purge_at)


def _pass_down(root_id: UUID, root_purge_at: datetime | None) -> None:
    pending = [(root_id, root_purge_at)]
    while pending:
        parent_id, floor = pending.pop()
        children = Execution.objects.filter(parent_id=parent_id)
        expiring = children.filter(expires_at__isnull=False, on_hold=False)
        expiring.update(purge_at=Greatest("expires_at", Value(floor, DateTimeField())) if floor else None)
        pending += children.filter(has_children=True).values_list("id", "purge_at")


def remove(execution_ids: Collection[UUID]) -> None:
    """Delete executions with every row that belongs to them. The caller holds their locks."""
    for relation in Execution._meta.related_objects:
        if relation.on_delete is CASCADE and isinstance(relation.related_model, type):
            relation.related_model._base_manager.filter(execution_id__in=execution_ids).delete()
    marks = ", ".join(["%s"] * len(execution_ids))
    sql.run(f"DELETE FROM {Execution._meta.db_table} WHERE id IN ({marks or 'NULL'})", list(execution_ids))
