"""Adding ended executions to the outlines from which a function's map is drawn."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import Q

from executions.database import clock
from executions.models import Event, Execution
from executions.models.tally import PERIODS, OutlineTally
from executions.queries import outlines
from executions.queries.outlines import Outline

# Operations read for one function version in one batch. Past that, the executions that were read stand for the rest.
_OPERATIONS_PER_BATCH = 500
_IDENTITY = ("function", "period", "starts_at", "version")


def sample(ended: Sequence[Execution]) -> dict[UUID, Outline]:
    read: Counter[tuple[str, str]] = Counter()
    chosen: dict[UUID, datetime | None] = {}
    for execution in ended:
        if execution.durable and read[execution.function, execution.version] < _OPERATIONS_PER_BATCH:
            read[execution.function, execution.version] += execution.operation_count
            chosen[execution.id] = None
    # What a retry kept was counted at the earlier end.
    earlier_ends = Event.objects.filter(
        execution_id__in=[execution.id for execution in ended if execution.retries and execution.id in chosen],
        operation_id="",
        type="ExecutionResumed",
    )
    for execution_id, at, details in earlier_ends.order_by("at").values_list("execution_id", "at", "details"):
        if "retry" in (details or {}):
            chosen[execution_id] = at
    return outlines.of_executions(chosen)


def add(sampled: Iterable[tuple[Execution, Outline]]) -> None:
    """The caller keeps other schedulers out. Buckets that have left their period are dropped."""
    oldest = {name: period.starts(clock.now())[0] for name, period in PERIODS.items()}
    by_minute: dict[tuple[str, str, datetime], Outline] = defaultdict(Outline)
    for execution, outline in sampled:
        assert execution.ended_at
        by_minute[execution.function, execution.version, PERIODS["1h"].bucket_of(execution.ended_at)].add(outline)
    added: dict[tuple[str, str, datetime, str], Outline] = defaultdict(Outline)
    for (function, version, minute), outline in by_minute.items():
        for name, period in PERIODS.items():
            if minute >= oldest[name]:
                added[function, name, period.bucket_of(minute), version].add(outline)

    among = {f"{column}__in": {key[part] for key in added} for part, column in enumerate(_IDENTITY)}
    for *identity, stored in OutlineTally.objects.filter(**among).values_list(*_IDENTITY, "outline"):
        if (key := tuple(identity)) in added:
            before = Outline()
            before.add(Outline.read(stored))
            before.add(added[key])
            added[key] = before
    rows = [OutlineTally(outline=new.stored(), **dict(zip(_IDENTITY, key, strict=True))) for key, new in added.items()]
    OutlineTally.objects.bulk_create(rows, update_conflicts=True, unique_fields=_IDENTITY, update_fields=["outline"])
    expired = [Q(period=name, starts_at__lt=start) for name, start in oldest.items()]
    OutlineTally.objects.filter(Q(*expired, _connector=Q.OR)).delete()
