"""What an execution's end means for others: its callers, its children's retention and its idempotency key.

It runs after the end has committed, so no child holds its lock while waiting for its parent's. Every part can be
repeated, and the execution stays due until all are done.
"""

import logging
from contextlib import suppress
from uuid import UUID

from django.db import transaction

from executions.database import sql
from executions.database.outages import OUTAGE
from executions.engine import children, expiry, nudges, store
from executions.engine.starting import idempotency_keys
from executions.errors import NotFound
from executions.models import Execution, Status

logger = logging.getLogger(__name__)
_TABLE = Execution._meta.db_table
# Most children end while their parent has no purge date, so they get none. When the parent gets one, it passes it down.
_SETTLE_UNDER_KEPT_PARENT = f"""UPDATE {_TABLE} SET due_at = lease_until
    WHERE id = %s AND revision = %s AND purge_at IS NULL AND (SELECT p.purge_at IS NULL FROM {_TABLE} p WHERE p.id = %s)
    RETURNING 1"""


def run(execution: Execution) -> None:
    if not execution.ended or not execution.has_dependents:
        return
    if execution.awaited:
        children.report(execution)
    if execution.awaited and execution.ending_as:
        children.report_undone(execution)
    if (parent_id := _parent_if_leaf(execution)) and _settle(parent_id, execution.id, execution.revision):
        return
    if execution.parent_id or execution.has_children:
        expiry.refresh(execution.id)
    if execution.keyed:
        idempotency_keys.follow(execution.id)
    Execution.objects.filter(id=execution.id, revision=execution.revision).update(due_at=execution.lease_until)


def _parent_if_leaf(execution: Execution) -> UUID | None:
    return None if execution.has_children or execution.keyed else execution.parent_id


def _settle(parent_id: UUID, child_id: UUID, revision: int) -> bool:
    return bool(sql.run(_SETTLE_UNDER_KEPT_PARENT, [child_id, revision, parent_id]))


def run_for_children(parent_id: UUID, revisions: dict[UUID, int]) -> None:
    """`run` for the children that `on_commit` has handed to their worker, given the revision at which each ended."""

    def settled() -> set[UUID]:
        told = children.report_together(revisions)
        return {child_id for child_id in revisions if told and _settle(parent_id, child_id, revisions[child_id])}

    # Several at once come from a map, whose caller is busy writing too.
    if not (done := settled() if len(revisions) == 1 else set()):
        with suppress(NotFound), sql.atomic():
            store.execution(parent_id, lock=True)
            done = settled()
    for child_id in revisions.keys() - done:
        with suppress(NotFound):
            run(store.execution(child_id))


def on_commit(execution: Execution) -> None:
    """Run it as soon as the change has committed, rather than leave it to the scheduler."""

    def attempt() -> None:
        has_returned = execution.status == Status.SUCCEEDED and not execution.continued_as
        if has_returned and _parent_if_leaf(execution) and nudges.hand_over_end(execution):
            return
        try:
            run(execution)
        except OUTAGE as error:
            logger.warning("The scheduler will report the end of execution %s: %s", execution.id, error)

    if execution.ended and execution.has_dependents:
        transaction.on_commit(attempt)
