"""Whether the work that is due has a worker and a scheduler to do it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Min, QuerySet

from executions.database import clock
from executions.models import Execution, Process
from executions.queries.search import OVERDUE_AFTER, waiting


@dataclass(frozen=True)
class Queue:
    """The executions of one version that are ready for an invocation."""

    function: str
    version: str
    length: int
    since: datetime


@dataclass(frozen=True)
class Health:
    workers: list[Process]
    schedulers: list[Process]
    queues: list[Queue]
    scheduler_lag: timedelta  # how long the oldest due timer has waited
    queue_lag: timedelta  # how long the oldest ready execution has waited

    @property
    def scheduler_is_behind(self) -> bool:
        return self.scheduler_lag > OVERDUE_AFTER

    @property
    def queued(self) -> int:
        return sum(queue.length for queue in self.queues)

    @property
    def unserved(self) -> list[Queue]:
        """The queues whose version no live worker has."""
        served = {version for worker in self.workers for version in worker.functions}
        return [queue for queue in self.queues if f"{queue.function}:{queue.version}" not in served]

    @property
    def polling(self) -> list[Process]:
        return [worker for worker in self.workers if not worker.consuming]


def check(rows: QuerySet[Execution]) -> Health:
    now = clock.now()
    live = list(Process.objects.live(now).order_by("host", "pid"))
    ready = rows.filter(waiting("worker"))
    sizes = ready.values_list("function", "version").annotate(length=Count("*"), since=Min("ready_at"))
    queues = [Queue(*row) for row in sizes.order_by("since")]
    due_since = rows.filter(due_at__lte=now).order_by("due_at").values_list("due_at", flat=True).first()
    return Health(
        workers=[process for process in live if process.role == Process.Role.WORKER],
        schedulers=[process for process in live if process.role == Process.Role.SCHEDULER],
        queues=queues,
        scheduler_lag=now - (due_since or now),
        queue_lag=max(timedelta(), now - (queues[0].since if queues else now)),
    )
