"""One round on Durable Admin: `up` with its defaults, driven from this process as an application would."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import psutil

from benchmarks import workloads
from benchmarks.workloads import megabytes
from durable_admin.project import set_up_django

set_up_django()

from durable_admin import start  # noqa: E402
from executions.auth.principal import APPLICATION  # noqa: E402
from executions.database import sql  # noqa: E402
from executions.engine import store, waiting  # noqa: E402
from executions.models import Callback, Event, Execution, Operation, Process  # noqa: E402
from executions.services import actions  # noqa: E402


class Ours:
    def __init__(self, up):
        self.up = psutil.Process(up.pid)

    def start(self, function, argument):
        return start(function, argument).id

    def result(self, handle):
        execution = waiting.until_ended(handle)
        assert execution.status == "SUCCEEDED", execution.error_message
        return json.loads(store.outcome(execution).payload)

    def call(self, function, argument):
        return self.result(self.start(function, argument))

    def all_ended(self, handles):
        while Execution.objects.filter(id__gte=handles[0], status="RUNNING").exists():
            time.sleep(0.02)

    def asleep(self, handles):
        while Execution.objects.filter(id__gte=handles[0], waiting_for="").exists():
            time.sleep(0.1)

    def answerer(self, handle):
        self.asleep([handle])
        callback = Callback.objects.get(execution_id=handle)
        return lambda: actions.succeed_callback(APPLICATION, callback.id, "1")

    def workers(self):
        pids = set(Process.objects.filter(role="worker").values_list("pid", flat=True))
        (worker,) = [child for child in self.up.children() if child.pid in pids]
        return [worker, *worker.children(recursive=True)]


@contextmanager
def peak(measure):
    """Yields a list, which afterwards holds what `measure` gave once a second."""
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(1):
            samples.append(measure())

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def cpu_seconds(up):
    """Of the product's processes, without the database's. One that has ended is counted with its parent."""
    return workloads.total([up, *up.children(recursive=True)], lambda process: sum(process.cpu_times()[:4]))


def slow_footprint(system):
    """A run of its own, because looking at 200 processes takes time from them."""
    others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
    workers = system.workers()[0]

    def measure():
        return sql.run(others)[0][0] - 1, megabytes([workers, *workers.children(recursive=True)])  # less the caller's

    with peak(measure) as samples:
        workloads.timed(system, "slow", 3, 3, 200)
    return dict(zip(("slow_connections", "slow_mb"), map(max, zip(*samples, strict=True)), strict=True))


def slow_on_threads(system):
    return {"slow_threads_seconds": workloads.timed(system, "slow-on-threads", 3, 3, 200)}


def many_on_threads(system):
    worker = system.workers()[0]
    with peak(lambda: megabytes([worker, *worker.children(recursive=True)])) as samples:
        seconds = workloads.timed(system, "slow-on-threads", 3, 3, 5000)
    return {"threads_5000_seconds": seconds, "threads_5000_mb": max(samples)}


def big_maps(system):
    figures = {}
    for size in (1_000, 10_000):
        seconds, added = system.result(system.start(f"map-{size}", size))
        figures |= {f"map_{size}_seconds": seconds, f"map_{size}_mb": added}
    return figures


def many_asleep(system, count=100_000, idle_seconds=10):
    """Copies of one really suspended execution's rows, then the idle CPU of all three roles, and a 1 s wait."""
    system.asleep([original := system.start("sleeper", 3600)])
    for model, key in ((Execution, "id"), (Operation, "execution_id"), (Event, "execution_id")):
        fresh = {key: "md5(n::text)::uuid"} | ({"name": "n::text"} if model is Execution else {})
        values = ", ".join(fresh.get(field.column, f't."{field.column}"') for field in model._meta.concrete_fields)
        table = model._meta.db_table
        copies = f"SELECT {values} FROM {table} t, generate_series(1, {count}) n WHERE t.{key} = %s"
        names = ", ".join(f'"{field.column}"' for field in model._meta.concrete_fields)
        sql.run(f"INSERT INTO {table} ({names}) {copies}", [original])
    sql.run("VACUUM ANALYZE")
    time.sleep(3)

    before = cpu_seconds(system.up)
    time.sleep(idle_seconds)
    busy = cpu_seconds(system.up) - before

    handles = [time.sleep(0.023) or system.start("sleeper", 1) for _ in range(200)]
    time.sleep(1.5)
    waits = Operation.objects.filter(execution_id__in=handles, type="WAIT")
    lateness = [(system.result(wait.execution_id) - wait.started_at.timestamp() - 1) * 1000 for wait in waits]
    return {"idle_cpu_percent": busy / idle_seconds * 100, "wait_late_p99_ms": workloads.percentile(lateness, 0.99)}


@contextmanager
def running(functions="benchmarks.functions"):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [sys.executable, "manage.py", "up", f"--port={port}", f"--functions={functions}"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as up:
        try:
            assert "is running at" in up.stdout.readline()
            time.sleep(1.5)  # the scheduler and the web server finish starting
            yield Ours(up)
        finally:
            up.terminate()


if __name__ == "__main__":
    with running() as system:
        workloads.run(system, slow_footprint, slow_on_threads, many_on_threads, big_maps, many_asleep)
