"""Who holds the slots of a concurrency key, and who queues for them."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from django.db.models import Count, Min, Q, QuerySet

from executions.models import Execution, FunctionVersion
from executions.models.execution import HOLDS_SLOT, IN_KEY_QUEUE, KEY_QUEUE_ORDER
from executions.queries.overview import COUNT_CAP, capped_count

LONGEST_QUEUES = 10


class Viewer(Protocol):
    """The parts of a Principal that limit what is shown. Queries may not import it."""

    @property
    def functions(self) -> Collection[str] | None: ...
    @property
    def sees_data(self) -> bool: ...


@dataclass(frozen=True)
class KeyQueue:
    function: str
    concurrency_key: str | None  # None for a caller who may not see data
    holders: int
    length: int
    since: datetime
    first: Execution


@dataclass(frozen=True)
class FunctionUse:
    function: str
    expression: str
    max_per_key: int
    holders: int
    keys: int  # how many concurrency keys have a holder
    queued: int
    since: datetime | None  # of the one that has queued longest


@dataclass(frozen=True)
class Summaries:
    functions: list[FunctionUse]
    longest: list[KeyQueue]


def holders_of(digest: str | None) -> QuerySet[Execution]:
    return Execution.objects.filter(HOLDS_SLOT, concurrency_digest=digest)


def queue_of(digest: str | None) -> QuerySet[Execution]:
    return Execution.objects.filter(IN_KEY_QUEUE, concurrency_digest=digest).order_by(*KEY_QUEUE_ORDER)


def ahead_of(execution: Execution) -> int | None:
    """How many go before it, up to COUNT_CAP + 1. None if it is not in a queue."""
    if not execution.queued_for_slot:
        return None
    queue, priority, since = queue_of(execution.concurrency_digest), execution.priority, execution.queued_at
    # Each is one range of the index. Joined by OR they would be a walk through the whole queue.
    before = (
        Q(priority__gt=priority),
        Q(priority=priority, queued_at__lt=since),
        Q(priority=priority, queued_at=since, id__lt=execution.id),
    )
    return min(sum(capped_count(queue.filter(part)) for part in before), COUNT_CAP + 1)


def summaries(who: Viewer) -> Summaries:
    visible = Q() if who.functions is None else Q(function__in=who.functions)
    versions = FunctionVersion.objects.filter(visible, max_per_key__isnull=False, deployed=True)
    newest = {version.function_id: version for version in sorted(versions, key=lambda version: version.rank)}
    if not newest:
        return Summaries([], [])
    rows = Execution.objects.filter(visible)
    use = {"holders": Count("*"), "digests": Count("concurrency_digest", distinct=True)}
    held = {row[0]: row[1:] for row in rows.filter(HOLDS_SLOT).values_list("function").annotate(**use)}
    queueing, sizes = rows.filter(IN_KEY_QUEUE), {"length": Count("*"), "since": Min("queued_at")}
    queued = {row[0]: row[1:] for row in queueing.values_list("function").annotate(**sizes)}
    functions = [
        FunctionUse(
            name,
            version.concurrency_key,
            version.max_per_key or 0,
            *held.get(name, (0, 0)),
            *queued.get(name, (0, None)),
        )
        for name, version in sorted(newest.items())
    ]
    longest = queueing.values_list("concurrency_digest").annotate(**sizes).order_by("-length", "since")
    queues = [
        KeyQueue(
            first.function,
            first.concurrency_key if who.sees_data else None,
            holders_of(digest).count(),
            length,
            since,
            first,
        )
        for digest, length, since in longest[:LONGEST_QUEUES]
        if (first := queue_of(digest).first())
    ]
    return Summaries(functions, queues)
