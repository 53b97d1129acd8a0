"""What an execution's end means for others: its callers, its children's retention and its idempotency key.

It runs after the end has committed, so no child holds its lock while waiting for its parent's. Every part can be
repeated, and the execution stays due until all are done.
"""

import logging

from django.db import transaction

from executions.database import sql
from executions.database.outages import OUTAGE
from executions.engine import children, expiry
from executions.engine.starting import idempotency_keys
from executions.models import Execution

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
    is_leaf = execution.parent_id and not execution.has_children and not execution.keyed
    if is_leaf and sql.run(_SETTLE_UNDER_KEPT_PARENT, [execution.id, execution.revision, execution.parent_id]):
        return
    if execution.parent_id or execution.has_children:
        expiry.refresh(execution.id)
    if execution.keyed:
        idempotency_keys.follow(execution.id)
    Execution.objects.filter(id=execution.id, revision=execution.revision).update(due_at=execution.lease_until)


def on_commit(execution: Execution) -> None:
    """Run it as soon as the change has committed, rather than leave it to the scheduler."""

    def attempt() -> None:
        try:
            run(execution)
        except OUTAGE as error:
            logger.warning("The scheduler will report the end of execution %s: %s", execution.id, error)

    if execution.ended and execution.has_dependents:
        transaction.on_commit(attempt)
