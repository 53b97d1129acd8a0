"""Noticing the writes after which a concurrency key's queue may move. Every write passes here, so none can forget."""

from django.db import transaction
from django.utils.module_loading import import_string

from executions.models import Execution


def after_write(before: Execution, after: Execution) -> None:
    not_yet_invoked = after.invocations == 0 and not before.queued_for_slot and after.holds_slot
    freed = before.holds_slot and not after.holds_slot
    if freed or not_yet_invoked or after.queued_for_slot or (before.queued_for_slot and after.ended):
        # By name, because admitting is itself a write.
        admit = import_string("executions.engine.flow.slots.admit_after_commit")
        transaction.on_commit(lambda: admit(after.concurrency_digest))
