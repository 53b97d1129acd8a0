"""When an execution is gone, and removing its rows."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from django.db.models import CASCADE, Case, DateTimeField, Model, Value, When
from django.db.models.functions import Greatest

from executions.database import sql
from executions.engine.starting import idempotency_keys, search_traces
from executions.models import Execution, IdempotencyKey


def refresh(execution_id: UUID) -> None:
    """Work out `purge_at` for an execution and its descendants.

    It is the execution's own expiry or, if later, its parent's `purge_at`: a child stays while its parent can run or
    be retried. A running or held execution has none, and so neither have its descendants.
    """
    with sql.atomic():
        # Even one that is past its retention: its children may still be waiting to hear of its end.
        for execution in Execution.objects.select_for_update().filter(id=execution_id):
            purge_at = None if execution.on_hold else execution.expires_at
            for parents in Execution.objects.filter(id__in=[execution.parent_id]).values_list("purge_at", flat=True):
                purge_at = max(purge_at, parents) if purge_at and parents else None
            Execution.objects.filter(id=execution.id).update(purge_at=purge_at)
            if execution.keyed:
                idempotency_keys.follow_locked([execution.id])
            if execution.has_children:
                _pass_down(execution.id, purge_at)


def _pass_down(root_id: UUID, root_purge_at: datetime | None) -> None:
    """Goes no further below a child whose date stays the same, so the ends of a chain take linear time in all."""
    pending = [(root_id, root_purge_at)]
    while pending:
        parent_id, floor = pending.pop()
        children = Execution.objects.filter(parent_id=parent_id)
        # Running children are locked too, which keeps one that ends just now from reading the old floor.
        rows = children.select_for_update().values_list("id", "has_children", "on_hold", "expires_at", "purge_at")
        changed = False
        for child_id, has_children, on_hold, expires_at, before in rows:
            purge_at = max(expires_at, floor) if expires_at and floor and not on_hold else None
            changed |= purge_at != before
            if has_children and purge_at != before:
                pending.append((child_id, purge_at))
        if changed:
            later = Greatest("expires_at", Value(floor, DateTimeField()))
            ended = When(expires_at__isnull=False, on_hold=False, then=later)
            children.update(purge_at=Case(ended) if floor else None)


def holds(execution_ids: Collection[UUID]) -> dict[UUID, UUID]:
    """For each of these executions that a hold keeps, the one that is on hold: itself or its nearest such ancestor."""
    if not (ids := list(execution_ids)):
        return {}
    table = Execution._meta.db_table
    lineage = Execution.objects.raw(
        f"""WITH RECURSIVE lineage AS (
                SELECT id, parent_id, on_hold FROM {table} WHERE id IN ({", ".join(["%s"] * len(ids))})
                UNION SELECT t.id, t.parent_id, t.on_hold FROM lineage JOIN {table} t ON t.id = lineage.parent_id)
            SELECT * FROM lineage""",
        [execution_id.hex for execution_id in ids],
    )
    children, pending = defaultdict(list), []
    for row in lineage:
        if row.on_hold:
            pending.append((row.id, row.id))
        else:
            children[row.parent_id].append(row.id)
    kept = {}
    while pending:
        execution_id, held_id = pending.pop()
        kept[execution_id] = held_id
        pending += [(child_id, held_id) for child_id in children[execution_id]]
    return {execution_id: kept[execution_id] for execution_id in ids if execution_id in kept}


def parts() -> dict[str, type[Model]]:
    """The tables whose rows are made with `part_of_execution`, by their related name."""
    return {
        relation.name: relation.related_model
        for relation in Execution._meta.related_objects
        if relation.on_delete is CASCADE and isinstance(relation.related_model, type)
    }


def remove(execution_ids: Collection[UUID]) -> None:
    """Delete ended executions with every row that belongs to them. The caller holds their locks.

    In plain SQL, which halves the time for which a purge holds SQLite's write lock.
    """
    if not (ids := list(execution_ids)):
        return
    marks, table = ", ".join(["%s"] * len(ids)), Execution._meta.db_table
    flags = sql.run(f"SELECT DISTINCT keyed, has_children FROM {table} WHERE id IN ({marks})", ids)
    # `after_end` may not have run for them, and afterwards nothing would start the expiry of their
    # idempotency keys and children.
    if any(keyed for keyed, _ in flags):
        idempotency_keys.follow_locked(ids, only_unfinished=True)
        # An idempotency key that outlives its execution needs only its digest; its text came from the input.
        IdempotencyKey.objects.filter(kind=idempotency_keys.FUNCTION, execution_id__in=ids).update(key="")
    search_traces.leave(ids)
    for model in parts().values():
        sql.run(f"DELETE FROM {model._meta.db_table} WHERE execution_id IN ({marks})", ids)
    sql.run(f"DELETE FROM {table} WHERE id IN ({marks})", ids)
    if any(has_children for _, has_children in flags):
        orphans = Execution.objects.filter(parent_id__in=ids, purge_at=None).order_by("id")
        for orphan in list(orphans.values_list("id", flat=True)):
            refresh(orphan)
