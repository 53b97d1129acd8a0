"""Whether an invocation keeps another execution of its function waiting, by using up `max_concurrency`."""

from executions.database import clock
from executions.models import Execution, FunctionVersion, Status


def lowest_limit(function: str) -> int | None:
    """Each version has its own `max_concurrency`, and counts the invocations of all versions against it."""
    declared = FunctionVersion.objects.filter(function=function).values_list("max_concurrency", flat=True)
    return min(filter(None, declared), default=None)


def keeps_another_waiting(function: str, limit: int) -> bool:
    rows = Execution.objects.filter(function=function)
    ready = rows.filter(status=Status.RUNNING, token__isnull=True, ready_at__lte=clock.now())
    return ready.exists() and rows.filter(token__isnull=False).count() >= limit
