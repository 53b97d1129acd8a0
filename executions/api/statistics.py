"""The figures of the overview page."""

from datetime import datetime
from typing import Any, Literal

from ninja import Field, Router, Schema

from executions.api import base
from executions.auth import lookup
from executions.models import Execution
from executions.queries import health, overview, statistics

router = Router(tags=["Statistics"], auth=base.VIEW)
_MOST_GROUPS = 100


class Counts(Schema):
    """Counting stops just past 10,000."""

    running: int
    waiting: int
    failed: int = Field(description="Failed or timed out, and not marked as handled.")
    overdue: int
    will_time_out: int = Field(description="In a wait that ends after the deadline.")


class FailureGroup(Schema):
    function: str
    step: str
    error_type: str | None
    failed: int
    retrying: int = Field(description="Waiting to try a step again, or to recover from a crash or a lost worker.")
    filters: dict[str, str] = Field(description="Selects this group, in the list of executions or for a job.")


class Process(Schema):
    id: str
    started_at: datetime
    seen_at: datetime


class Worker(Process):
    functions: list[str]
    concurrency: int = Field(description="Its --concurrency, or else an estimate of how many fit in its memory.")
    busy: int
    sandboxes: int
    limited_by: Literal["cpu", "memory", "ceiling"] | None = Field(description="Null while it has room for more.")
    consuming: bool = Field(description="False if it gets no messages from the broker, and polls instead.")


class Queue(Schema):
    function: str
    version: str
    length: int
    since: datetime


class Overview(Schema):
    counts: Counts
    failures: list[FailureGroup] = Field(description=f"The largest {_MOST_GROUPS} groups.")
    workers: list[Worker]
    schedulers: list[Process]
    queues: list[Queue] = Field(description="Executions that are ready for a worker.")
    scheduler_lag_seconds: float
    queue_lag_seconds: float


class Outcomes(Schema):
    succeeded: int
    failed: int
    timed_out: int
    stopped: int
    success_rate: float | None = Field(description="From 0 to 1. Stops count neither way.")


class Bucket(Outcomes):
    starts_at: datetime


class FunctionOutcomes(Outcomes):
    function: str
    p50_seconds: float | None = Field(description="Of successes, from start to end.")
    p95_seconds: float | None
    p99_seconds: float | None


class Statistics(Schema):
    period: str
    buckets: list[Bucket]
    functions: list[FunctionOutcomes]


@router.get("/overview", response=Overview)
def get_overview(request: base.Request) -> Any:
    """What needs attention now."""
    who = request.auth
    rows = who.scope(Execution.objects.all())
    found = health.check(rows)
    return {
        "counts": overview.counts(rows),
        "failures": overview.failures(lookup.executions(who), sees_data=who.sees_data, limit=_MOST_GROUPS).groups,
        "workers": [
            vars(worker)
            | {
                "functions": [name for name in worker.functions if who.covers(name.partition(":")[0])],
                "limited_by": worker.limited_by or None,
            }
            for worker in found.workers
        ],
        "schedulers": found.schedulers,
        "queues": found.queues,
        "scheduler_lag_seconds": found.scheduler_lag.total_seconds(),
        "queue_lag_seconds": found.queue_lag.total_seconds(),
    }


def _outcomes(function: str, summary: statistics.Summary) -> dict[str, Any]:
    durations = {name: getattr(summary, name) for name in ("p50", "p95", "p99")}
    seconds = {f"{name}_seconds": None if took is None else took.total_seconds() for name, took in durations.items()}
    return vars(summary) | seconds | {"function": function, "success_rate": summary.success_rate}


@router.get("/statistics", response=Statistics)
def get_statistics(request: base.Request, period: str = statistics.DEFAULT_PERIOD, function: str = "") -> Any:
    """Outcomes over time and by function. `period` is 1h, 24h, 7d or 30d."""
    who, period, function = request.auth, statistics.period_named(period), function.strip()
    names = [function] * who.covers(function) if function else who.functions
    return {
        "period": period,
        "buckets": statistics.outcomes(names, period),
        "functions": [_outcomes(*pair) for pair in sorted(statistics.by_function(names, period).items())],
    }
