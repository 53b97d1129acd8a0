"""Ending the step that a stopped execution is still running, before the execution is deleted or erased.

Deleting it would have the step killed anyway, but only a moment later. A slot and a turn are worked out from the
execution's row, so during that moment the next in line could begin beside the step.
"""

from collections.abc import Collection
from contextlib import suppress
from time import monotonic, sleep
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from executions.engine import expiry, store
from executions.errors import NotFound
from executions.models import Execution
from executions.models.step_limit import Turn

_PATIENCE_SECONDS = 3  # a live worker takes under a second
_LOOK_SECONDS = 0.05


def counted(execution_ids: Collection[UUID]) -> QuerySet[Execution]:
    """Those that have ended, but still hold a slot or a turn."""
    has_turn = Exists(Turn.objects.filter(execution_id=OuterRef("id"), state=Turn.State.RUNNING))
    running = Execution.objects.filter(id__in=execution_ids, ended_at__isnull=False, token__isnull=False)
    return running.filter(Q(concurrency_digest__isnull=False) | has_turn)


def kill(execution_ids: Collection[UUID]) -> None:
    """Kill the steps that are counted, and wait for that. Not in a transaction, since their workers must see it."""
    ids = set(counted(execution_ids).values_list("id", flat=True))
    ids -= expiry.holds(ids).keys()
    for execution_id in ids:
        with suppress(NotFound), store.locked(execution_id, store.NONE) as change:
            change.execution.kill |= change.execution.ended and change.execution.token is not None
    give_up_at = monotonic() + _PATIENCE_SECONDS
    while counted(ids).exists() and monotonic() < give_up_at:
        sleep(_LOOK_SECONDS)
