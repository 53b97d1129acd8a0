"""When a worker measures its sandboxes and its machine: often while work waits for the answer, and seldom otherwise."""

import time
from collections.abc import Collection

from executions.worker import usage
from executions.worker.capacity import CPU, MEMORY, Capacity
from executions.worker.function_sandboxes import FunctionSandboxes
from executions.worker.meter import BRIEF, LATEST_SAMPLE_SECONDS, SOONEST_SAMPLE_SECONDS

_MEASURE_SECONDS = 0.05


class Sampler:
    """The pool calls it under its lock."""

    def __init__(self, functions: Collection[FunctionSandboxes], capacity: Capacity) -> None:
        self._functions, self._capacity = functions, capacity
        self._limit, self._limited_at = "", float("-inf")  # what last held work back
        self._measured_at = self._sampled_at = self._listed_at = 0.0
        self._subprocesses: dict[int, list[int]] = {}

    def note_limit(self, limit: str) -> bool:
        """True if the next sample may now be due sooner."""
        was_holding_back = self._is_holding_back(now := time.monotonic())
        self._limit, self._limited_at = limit, now
        return not was_holding_back

    def limited_by(self, within_seconds: float) -> str:
        return self._limit if time.monotonic() - self._limited_at < within_seconds else self._capacity.limit()

    def due_at(self, now: float) -> float:
        """Never, unless work waits. The pool also samples at each of its regular looks."""
        if not self._is_holding_back(now):
            return float("inf")
        return self._sampled_at + (SOONEST_SAMPLE_SECONDS if self._limit == CPU else _MEASURE_SECONDS)

    def _is_holding_back(self, now: float) -> bool:
        return self._limit in (CPU, MEMORY) and now - self._limited_at < 2 * LATEST_SAMPLE_SECONDS

    def sample(self, now: float) -> None:
        self._sampled_at = now
        for function in self._functions:
            for sandbox in function.busy:
                if sandbox.pid and sandbox.meter.sample_at <= now + SOONEST_SAMPLE_SECONDS / 2:
                    # Listing every process is slow, so a recent list will do for a function that seldom computes.
                    computes = function.profile.cores > BRIEF and not sandbox.shared
                    if now - self._listed_at > (0 if computes else _MEASURE_SECONDS):
                        self._listed_at, self._subprocesses = now, usage.subprocesses()
                    count, subprocesses = len(sandbox.occupancy.running), self._subprocesses.get(sandbox.pid, [])
                    sandbox.meter.sample(sandbox.pid, now, count, sandbox.channel.waiting, subprocesses)
        if now - self._measured_at >= _MEASURE_SECONDS:
            self._measured_at = now
            self._capacity.measure()
