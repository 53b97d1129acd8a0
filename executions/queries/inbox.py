"""Callbacks that wait for an answer, and those that got one. `functions` is what the caller may see; None for all."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from uuid import UUID

from django.db.models import Count, Q, QuerySet

from executions.database import clock
from executions.models import Callback, CallbackStatus

# Each matches an index, so a page costs the same however many executions there are.
MOST_URGENT_FIRST = ("closes_at", "id")
NEWEST_DECISION_FIRST = ("-decided_at", "-id")

# An approval is a request for a person. Any other callback is normally answered by another system.
Kind = Literal["approval", "callback"]
KINDS: tuple[Kind, ...] = ("approval", "callback")


def waiting(functions: Collection[str] | None, execution_id: UUID | None = None) -> QuerySet[Callback]:
    rows = _callbacks(functions, execution_id).filter(status=CallbackStatus.WAITING.value)
    return rows.order_by(*MOST_URGENT_FIRST)


def decided(functions: Collection[str] | None, execution_id: UUID | None = None) -> QuerySet[Callback]:
    return retained(functions, execution_id).filter(decided_at__isnull=False).order_by(*NEWEST_DECISION_FIRST)


def retained(functions: Collection[str] | None, execution_id: UUID | None = None) -> QuerySet[Callback]:
    """Whatever their status."""
    kept = Q(execution__purge_at=None) | Q(execution__purge_at__gt=clock.now())
    return _callbacks(functions, execution_id).filter(kept)


def of_kind(rows: QuerySet[Callback], kind: Kind) -> QuerySet[Callback]:
    return rows.filter(approval__isnull=kind == "callback")


def waiting_by_group() -> dict[str, int]:
    """How many approvals wait for each group."""
    rows = of_kind(waiting(None), "approval").exclude(group="").order_by()
    return dict(rows.values_list("group").annotate(Count("id")))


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
