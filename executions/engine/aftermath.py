"""What an execution's end means for others: its callers, its children's retention and its idempotency key.

It runs after the end has committed, so no child holds its lock while waiting for its parent's. Every part can be
repeated, and the execution stays due until all are done.
"""

import logging

from django.db import DatabaseError, InterfaceError, transaction

from executions.engine import children, ending, expiry, keys
from executions.models import Execution

logger = logging.getLogger(__name__)


def run(execution: Execution) -> None:
    if not execution.ended or not ending.has_aftermath(execution):
        return
    if execution.awaited:
        children.report(execution)
    if execution.parent_id or execution.has_children:
        expiry.refresh(execution.id)
    if execution.keyed:
        keys.follow(execution.id)
    Execution.objects.filter(id=execution.id, revision=execution.revision).update(due_at=execution.lease_until)


def after_change(execution: Execution) -> None:
    """Do the aftermath now rather than leave it to the scheduler."""

    def attempt() -> None:
        try:
            run(execution)
        except (DatabaseError, InterfaceError) as error:
            logger.warning("Left the aftermath of execution %s to the scheduler: %s", execution.id, error)

    if execution.ended and ending.has_aftermath(execution):
        transaction.on_commit(attempt)
