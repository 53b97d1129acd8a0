"""The work that the systems are timed on. Each side supplies the functions, and a `System` to drive them.

steps(n): n empty steps; returns the time at which each began.
signalled(): waits for an answer, then runs one step; returns the time at which that step began.
sleeper(seconds): sleeps durably.
slow(n): n steps that each wait 1 s for a call; returns n.
loop(n), fan_out(n): invoke a child with each number below n, one after another or together; return the sum.
large_results(n): n steps that each return `large_text()`; returns their total length.
"""

import base64
import json
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import psutil
import psycopg

LARGE = 100_000


class System(Protocol):
    def start(self, function: str, argument: Any) -> Any: ...
    def result(self, handle: Any) -> Any: ...
    def call(self, function: str, argument: Any) -> Any: ...
    def all_ended(self, handles: list[Any]) -> None: ...
    def asleep(self, handles: list[Any]) -> None: ...
    def answerer(self, handle: Any) -> Any: ...
    def workers(self) -> list[psutil.Process]: ...


def percentile(samples: list[float], share: float) -> float:
    return sorted(samples)[min(len(samples) - 1, int(len(samples) * share))]


def throughput(system: System, executions: int = 500) -> dict[str, float]:
    began = time.perf_counter()
    handles = [system.start("steps", 10) for _ in range(executions)]
    system.all_ended(handles)
    elapsed = time.perf_counter() - began
    assert all(len(system.result(handle)) == 10 for handle in handles)
    return {"steps_per_second": executions * 10 / elapsed}


def latency(system: System, samples: int = 200) -> dict[str, float]:
    times, pauses = [], random.Random(0)
    for _ in range(samples):
        time.sleep(0.02 + 0.02 * pauses.random())  # idle again, and out of step with any poll
        began = time.perf_counter()
        result = system.call("steps", 3)
        times.append((time.perf_counter() - began) * 1000)
        assert len(result) == 3
    return {"latency_p50_ms": statistics.median(times), "latency_p99_ms": percentile(times, 0.99)}


def long_run(system: System) -> dict[str, float]:
    handle = system.start("steps", 1001)
    system.all_ended([handle])
    began = system.result(handle)
    return {
        "step_ms": began[1000] - began[0],
        "first_hundred_step_ms": (began[100] - began[0]) * 10,
        "last_hundred_step_ms": (began[1000] - began[900]) * 10,
    }


def wake(system: System, samples: int = 40) -> dict[str, float]:
    times = []
    for _ in range(samples):
        answer = system.answerer(handle := system.start("signalled", None))
        time.sleep(0.05)
        began = time.time()
        answer()
        time.sleep(0.03)  # so that asking for the result does not compete with the wake
        times.append((system.result(handle) - began) * 1000)
    return {"wake_p50_ms": statistics.median(times)}


def timed(system: System, function: str, argument: int, expected: int, executions: int = 1) -> float:
    """Seconds from the first start to the last end."""
    began = time.perf_counter()
    system.all_ended(handles := [system.start(function, argument) for _ in range(executions)])
    elapsed = time.perf_counter() - began
    assert all(system.result(handle) == expected for handle in handles)
    return elapsed


def slow_calls(system: System) -> dict[str, float]:
    """The first time, this function has never run."""
    return {f"slow_{state}_seconds": timed(system, "slow", 3, 3, 200) for state in ("cold", "warm")}


def invokes(system: System) -> dict[str, float]:
    timed(system, "loop", 5, 10)
    sizes = (("loop", 100), ("loop", 1000), ("fan_out", 200), ("fan_out", 2000))
    return {f"{name}_{size}_seconds": timed(system, name, size, sum(range(size))) for name, size in sizes}


def large_text() -> str:
    """Random, so that no store gains by compressing it."""
    return base64.b64encode(os.urandom(LARGE * 3 // 4)).decode()


def database_bytes() -> int:
    with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
        return connection.execute("SELECT pg_database_size(current_database())").fetchone()[0]


def large_results(system: System) -> dict[str, float]:
    timed(system, "large_results", 1, LARGE)
    before = os.environ["DATABASE_URL"] and database_bytes()
    figures = {"large_seconds": timed(system, "large_results", 20, 20 * LARGE, 20)}
    return figures | ({"stored_per_byte": (database_bytes() - before) / (400 * LARGE)} if before else {})


def total(processes: list[psutil.Process], measure: Callable[[psutil.Process], float]) -> float:
    """Over those that still exist, since an idle sandbox may end at any time."""
    found = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += measure(process)
    return found


def megabytes(processes: list[psutil.Process]) -> float:
    """Proportional set size, which counts a page that forked processes share once."""
    return total(processes, lambda process: process.memory_full_info().pss) / 2**20


def footprint(system: System) -> tuple[float, float]:
    time.sleep(1)
    workers = system.workers()
    return megabytes(workers), min(_threads(workers) for _ in range(5))


def _threads(workers: list[psutil.Process]) -> float:
    time.sleep(0.03)
    return total(workers, psutil.Process.num_threads)


def sleepers(system: System, count: int = 2000) -> dict[str, float]:
    system.all_ended([system.start("sleeper", 1) for _ in range(50)])
    before = footprint(system)
    system.asleep([system.start("sleeper", 3600) for _ in range(count)])
    after = footprint(system)
    return {"asleep_added_mb": after[0] - before[0], "asleep_added_threads": after[1] - before[1]}


def run(system: System, *more: Any) -> None:
    """Warm up, run the workloads named on the command line, and print their figures as JSON."""
    shared = (throughput, latency, long_run, wake, sleepers, slow_calls, invokes, large_results)
    known = {work.__name__: work for work in (*shared, *more)}
    throughput(system, 50)
    figures: dict[str, float] = {}
    for name in sys.argv[1:]:
        figures |= known[name](system)
    print(json.dumps(figures), flush=True)
