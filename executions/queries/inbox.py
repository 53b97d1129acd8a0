"""Callbacks that wait for an answer, and those that got one. `functions` is what the caller may see; None for all."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from uuid import UUID

from django.db.models import Q, QuerySet

from executions.engine import clock
from executions.models import Callback, CallbackStatus

# Each matches an index, so a page costs the same however many executions there are.
MOST_URGENT_FIRST = ("closes_at", "id")
NEWEST_DECISION_FIRST = ("-decided_at", "-id")


def waiting(functions: Collection[str] | None, execution_id: UUID | None = None) -> QuerySet[Callback]:
    rows = _callbacks(functions, execution_id).filter(status=CallbackStatus.WAITING.value)
    return rows.order_by(*MOST_URGENT_FIRST)


def decided(functions: Collection[str] | None, execution_id: UUID | None = None) -> QuerySet[Callback]:
    retained = Q(execution__purge_at=None) | Q(execution__purge_at__gt=clock.now())
    rows = _callbacks(functions, execution_id).filter(retained, decided_at__isnull=False)
    return rows.order_by(*NEWEST_DECISION_FIRST)


def _callbacks(functions: Collection[str] | None, execution_id: UUID | None) -> QuerySet[Callback]:
    rows = Callback.objects.select_related("execution")
    if functions is not None:
        rows = rows.filter(function__in=functions)
    return rows if execution_id is None else rows.filter(execution_id=execution_id)


@dataclass(frozen=True)
class Closing:
    at: datetime
    by: Literal["callback", "execution"]  # whose deadline it is


def closing(callback: Callback) -> Closing | None:
    """The earlier of the callback's and the execution's deadline. None if it has no timeout and the other is paused."""
    execution, own = callback.execution, callback.times_out_at
    if own and (execution.deadline_paused or own <= execution.deadline):
        return Closing(own, "callback")
    return None if execution.deadline_paused else Closing(execution.deadline, "execution")
