"""What a large purge costs: the scheduler's memory, and the latency of executions that run meanwhile.

    DURABLE_DATA_DIR=$(mktemp -d) python -m benchmarks.purge [--executions 100000]

With DATABASE_URL, the database must hold no executions.
"""

import argparse
import json
import statistics
import sys
import time
from datetime import timedelta

import psutil

from benchmarks.side_ours import running  # sets Django up

# isort: split
from django.db import transaction

from durable_admin import start
from executions.database import clock, sql
from executions.database.rows import build
from executions.engine import expiry
from executions.models import Execution, Process
from executions.server import startup

STEPS, STARTS_A_SECOND = 3, 10


def seed(template, count):
    """Copies of a real execution, with all of its rows."""
    parts = {model: list(model.objects.filter(execution=template)) for model in expiry.parts().values()}
    began = clock.now() - timedelta(days=20)
    for first in range(0, count, 1000):
        ids = [Execution.new_id(began + timedelta(seconds=n)) for n in range(first, min(count, first + 1000))]
        with transaction.atomic():
            copies = (vars(template) | {"id": each, "name": str(each), "tallied": True} for each in ids)
            Execution.objects.bulk_create(build(Execution, values) for values in copies)
            for model, rows in parts.items():
                model.objects.bulk_create(
                    build(model, vars(row) | {"execution_id": each}) for each in ids for row in rows
                )
    return Execution.objects.filter(id__lt=template.id)


def measure(system, scheduler, going_on):
    """Starts executions at a steady rate. Latency runs from when a start was due until its execution ended."""
    began, due_at, memory = clock.now(), {}, []
    while going_on():
        due = began + timedelta(seconds=len(due_at) / STARTS_A_SECOND)
        time.sleep(max(0, (due - clock.now()).total_seconds()))
        due_at[start("steps", STEPS).id] = due
        memory.append(scheduler.memory_info().rss / 2**20)
    seconds = (clock.now() - began).total_seconds()
    system.all_ended(list(due_at))
    ended = Execution.objects.filter(id__gte=min(due_at), status="SUCCEEDED").values_list("id", "ended_at")
    latencies = [(ended_at - due_at[each]).total_seconds() * 1000 for each, ended_at in ended]
    assert len(latencies) == len(due_at)
    return {
        "seconds": round(seconds, 1),
        "executions": len(latencies),
        "p50_ms": round(statistics.median(latencies), 1),
        "p95_ms": round(statistics.quantiles(latencies, n=20)[-1], 1),
        "scheduler_mb_by_fifth": [round(memory[len(memory) * n // 5 - 1], 1) for n in range(1, 6)],
    }


def until(moment):
    return lambda: clock.now() < moment


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--executions", type=int, default=100_000)
    parser.add_argument("--quiet-seconds", type=int, default=30, help="measured before the purge, and again after it")
    options = parser.parse_args()
    quiet = timedelta(seconds=options.quiet_seconds)
    startup.prepare()
    if Execution.objects.exists():
        sys.exit("This database holds executions. The benchmark needs an empty one.")
    with running() as system:
        system.result(template := system.start("steps", STEPS))
    old = seed(Execution.objects.get(id=template), options.executions)
    expires_at = clock.now() + quiet + timedelta(seconds=30)
    old.update(purge_at=expires_at, expires_at=expires_at)
    if sql.is_postgres():
        sql.run("VACUUM ANALYZE")
    with running() as system:
        scheduler = psutil.Process(Process.objects.live(clock.now()).get(role="scheduler").pid)
        system.result(system.start("steps", STEPS))  # warms a sandbox
        report = {"before": measure(system, scheduler, until(expires_at))}
        left = Execution.objects.filter(purge_at__lte=expires_at).order_by("purge_at")
        report["during"] = measure(system, scheduler, lambda: left.values_list("id")[:1])
        report["after"] = measure(system, scheduler, until(clock.now() + quiet))
    usual = min(report["before"]["p95_ms"], report["after"]["p95_ms"])
    ratio = round(report["during"]["p95_ms"] / usual, 2)
    print(json.dumps({"purged": options.executions, "p95_ratio": ratio, **report}, indent=2))


if __name__ == "__main__":
    main()
