"""The work that both systems are timed on. Each side supplies the functions, and a `System` to drive them.

steps(n): n empty steps; returns the time at which each began.
signalled(): waits for an answer, then runs one step; returns the time at which that step began.
sleeper(seconds): sleeps durably.
"""

import json
import random
import statistics
import sys
import time
from typing import Any, Protocol

import psutil


class System(Protocol):
    def start(self, function: str, argument: Any) -> Any: ...
    def result(self, handle: Any) -> Any: ...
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
        result = system.result(system.start("steps", 3))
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


def footprint(system: System) -> tuple[float, int]:
    """Proportional set size, which counts a page that forked processes share once."""
    time.sleep(1)
    workers = system.workers()
    megabytes = sum(process.memory_full_info().pss for process in workers) / 2**20
    return megabytes, min(_threads(workers) for _ in range(5))


def _threads(workers: list[psutil.Process]) -> int:
    time.sleep(0.03)
    return sum(process.num_threads() for process in workers)


def sleepers(system: System, count: int = 2000) -> dict[str, float]:
    system.all_ended([system.start("sleeper", 1) for _ in range(50)])
    megabytes, threads = footprint(system)
    system.asleep([system.start("sleeper", 3600) for _ in range(count)])
    after = footprint(system)
    return {"asleep_added_mb": after[0] - megabytes, "asleep_added_threads": after[1] - threads}


def run(system: System, *more: Any) -> None:
    """Warm up, run the workloads named on the command line, and print their figures as JSON."""
    known = {work.__name__: work for work in (throughput, latency, long_run, wake, sleepers, *more)}
    throughput(system, 50)
    figures: dict[str, float] = {}
    for name in sys.argv[1:]:
        figures |= known[name](system)
    print(json.dumps(figures), flush=True)
