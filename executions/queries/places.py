"""Which executions are at each place of a function's map. The counts and the list's `at` filter share these rules."""

from collections import Counter, defaultdict
from datetime import datetime
from uuid import UUID

from django.db.models import Count, Q, QuerySet

from executions.engine import places
from executions.models import Execution, Operation, Status, WaitingFor
from executions.models.execution import ExecutionQuerySet

# In place of an operation: the handler's own code, and the queue for a worker.
NOWHERE = "(none)"
WAITING = Q(waiting_for__in=WaitingFor.values)
FAILED = Q(status__in=["FAILED", "TIMED_OUT"])
_UNSETTLED = Q(status__in=[Status.RUNNING, Status.PAUSING, Status.PAUSED], waiting_for="")


def executions_at(rows: ExecutionQuerySet, place: str) -> ExecutionQuerySet:
    """Those that wait or failed there, or run that step now."""
    running = _running_steps(rows)
    if place == NOWHERE:
        return rows.filter(
            Q(WAITING | FAILED, current_place="") | (_UNSETTLED & ~Q(id__in=set().union(*running.values())))
        )
    return rows.filter(Q(WAITING | FAILED, current_place=place) | Q(id__in=running.get(place, ())))


def label_of(rows: ExecutionQuerySet, place: str) -> str:
    if place == NOWHERE:
        return "outside any operation"
    for name in rows.filter(WAITING | FAILED, current_place=place).values_list("current_name", flat=True)[:1]:
        return name
    return "a place on the function's map"


def live_counts(rows: QuerySet[Execution]) -> Counter[str]:
    """A suspended execution counts once, at its most pressing wait. A running one counts at each step that it runs."""
    counts = _by_place(rows.filter(WAITING))
    running = _running_steps(rows)
    counts.update({place: len(ids) for place, ids in running.items()})
    # The engine's own indexes hold the queued and the invoked ones, and the index on status holds the paused.
    queued = rows.filter(status=Status.RUNNING, token=None, ready_at__isnull=False, waiting_for="").count()
    paused = rows.filter(status=Status.PAUSED, waiting_for="").count()
    invoked = rows.filter(token__isnull=False, ended_at=None, waiting_for="")
    between_steps = invoked.exclude(id__in=set().union(*running.values()))
    counts[NOWHERE] += queued + paused + between_steps.count()
    return counts


def failure_counts(rows: QuerySet[Execution], since: datetime) -> Counter[str]:
    return _by_place(rows.filter(FAILED, ended_at__gte=since))


def _by_place(rows: QuerySet[Execution]) -> Counter[str]:
    counted = rows.order_by().values_list("current_place").annotate(size=Count("*"))
    return Counter({place or NOWHERE: count for place, count in counted})


def _running_steps(rows: QuerySet[Execution]) -> dict[str, set[UUID]]:
    """A step does not rewrite its execution's place, which would slow every checkpoint. Few run at any moment."""
    invoked = list(rows.filter(token__isnull=False, ended_at=None).order_by().values_list("id", flat=True))
    started = Operation.objects.filter(execution_id__in=invoked, status="STARTED", abandoned=False, discarded=False)
    by_execution: dict[UUID, dict[str, Operation]] = defaultdict(dict)
    for operation in started.defer("result", "error"):
        by_execution[operation.execution_id][operation.id] = operation
    found = defaultdict(set)
    for execution_id, operations in by_execution.items():
        for operation in operations.values():
            if operation.type == "STEP":
                found[places.of(operation, operations.get)].add(execution_id)
    return found
