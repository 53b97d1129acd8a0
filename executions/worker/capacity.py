"""How many more invocations of a function a worker can begin now, and what stops it from beginning more."""

import math
import time
from collections.abc import Collection

from executions.models.installation import Process
from executions.worker import sharing
from executions.worker.function_sandboxes import FunctionSandboxes
from executions.worker.machine import Machine
from executions.worker.meter import BRIEF, FORK_BYTES

CPU, MEMORY, CEILING = Process.Limit.CPU, Process.Limit.MEMORY, Process.Limit.CEILING
BATCH = 32
# How long steps that compute can hold back another of their own function, which they may be waiting for. It doubles
# with each that is let in beyond the cores.
_PATIENCE_SECONDS = 5
_TURN_SECONDS = 1
_TASKS_FOR_AN_INVOCATION = 4  # its process or thread, the SDK's threads and the worker's


class Capacity:
    def __init__(self, functions: Collection[FunctionSandboxes], concurrency: int | None, machine: Machine) -> None:
        self._functions, self._concurrency, self._machine = functions, concurrency, machine
        self._cores = math.ceil(machine.cores)
        self._budget = self._cores + 1  # one more fills the gaps that checkpoints leave
        self._computing_at = time.monotonic()  # when an invocation that is expected to compute last began
        self.sandboxes = self.invocations = 0
        self.spare_bytes = self._reserve = self._unlikely_bytes = 0
        self._spare_tasks = 0.0
        self.measure()

    def measure(self) -> None:
        spare, self._reserve = self._machine.spare_memory()
        promised = [[sandbox.meter.unallocated_bytes for sandbox in each.busy] for each in self._functions if each.busy]
        self.spare_bytes, self._spare_tasks = spare - sum(map(sum, promised)), self._machine.spare_tasks()
        # After one large invocation, as much is set aside for every other of its function, which can be all there is.
        self._unlikely_bytes = sum(sum(each) - max(each) for each in promised)

    def note_begun(self, function: FunctionSandboxes, count: int, new_bytes: int) -> None:
        """Until the next measurement, what they will take is counted as taken."""
        self.spare_bytes -= new_bytes
        self._spare_tasks -= count * _TASKS_FOR_AN_INVOCATION
        function.served_at = time.monotonic()
        if function.profile.cores > BRIEF and not function.is_shared:
            self._computing_at = function.served_at

    @property
    def is_at_most_sandboxes(self) -> bool:
        return self.sandboxes >= self._machine.most_sandboxes or self._spare_tasks < _TASKS_FOR_AN_INVOCATION

    def demand(self) -> dict[FunctionSandboxes, float]:
        return {each: each.cores for each in self._functions if each.busy}

    def room(self, function: FunctionSandboxes, demand: dict[FunctionSandboxes, float]) -> tuple[int, str]:
        """How many to claim and, if none, the limit. That is empty if there will be room in a moment."""
        if self._concurrency and self.invocations >= self._concurrency:
            return 0, CEILING
        if function.is_shared and not function.waiting:
            count, limit = self._shared_room(function, demand)
        else:
            count, limit = self.isolated_room(function, demand)
        allowed = self._concurrency - self.invocations if self._concurrency else BATCH
        return 0 if function.waiting else min(count, allowed), limit

    def isolated_room(self, function: FunctionSandboxes, demand: dict[FunctionSandboxes, float]) -> tuple[int, str]:
        if not (wanted := min(self._cpu_room(function, demand), BATCH)):
            return 0, CPU
        spare, count = self._bytes_for(function), 0
        for sandbox in function.idle[: -wanted - 1 : -1]:
            if (need := sandbox.meter.unallocated_bytes) and need > spare:
                break
            spare, count = spare - need, count + 1
        if count == wanted or function.awaits_template:
            return count, ""
        affordable = max(0, spare // (function.start_bytes + function.profile.next_bytes))
        if not count and self._is_owed_one(function):
            affordable = max(1, affordable)
        allowed = self._new_sandboxes(function) if function.template or function.unshareable else 1
        new = min(wanted - count, affordable, allowed, self._new_sandboxes(function))
        return count + new, CEILING if affordable else MEMORY

    def _shared_room(self, function: FunctionSandboxes, demand: dict[FunctionSandboxes, float]) -> tuple[int, str]:
        spare, now = self._bytes_for(function), time.monotonic()
        affordable = max(spare // function.profile.shared_bytes, int(self._is_owed_one(function)))
        allowed = int(min(self._spare_tasks / _TASKS_FOR_AN_INVOCATION, BATCH) if function.invocations else BATCH)
        if affordable < 1 or allowed < 1:
            return 0, CEILING if affordable >= 1 else MEMORY
        if room := max((sandbox.room() for sandbox in function.shared), default=0):
            return min(room, affordable, allowed), ""
        # One process uses one core, so more of them help only up to the cores, or when the others take no more.
        catching_up = sum(
            now - sandbox.used_at < _TURN_SECONDS and len(sandbox.occupancy.running) < sharing.MOST_INVOCATIONS
            for sandbox in function.shared
            if not sandbox.is_retiring
        )
        if function.awaits_template:
            return 0, ""
        if catching_up >= self._cores or (function.shared and not self._cpu_room(function, demand)):
            return 0, CPU
        if spare < function.start_bytes and not self._is_owed_one(function):
            return 0, MEMORY
        return (min(affordable, allowed), "") if self._new_sandboxes(function) else (0, CEILING)

    def _cpu_room(self, function: FunctionSandboxes, demand: dict[FunctionSandboxes, float]) -> int:
        each, own, total = function.profile.cores, demand.get(function, 0), sum(demand.values())
        free = self._budget - total
        # A function gets its share even while others use more than theirs, so that none can starve it.
        if each <= BRIEF or total + each <= 2 * self._budget:
            rivals = sum(cores >= BRIEF for other, cores in demand.items() if other is not function)
            free = max(free, max(self._budget / (rivals + 1), 1) - own)
        if (count := int(free / each + 0.25)) > 0:
            # A claim costs about as much for one as for several, so brief ones come a core's worth at a time.
            return max(count, round(1 / BRIEF)) if each <= BRIEF else count
        now = time.monotonic()
        if own < BRIEF:
            return int(now - self._computing_at > _TURN_SECONDS)
        return int(now - function.served_at > _PATIENCE_SECONDS * 2 ** min(max(0, total - self._budget), 20))

    def _bytes_for(self, function: FunctionSandboxes) -> int:
        """Other functions' idle sandboxes give way."""
        return self.spare_bytes + sum(len(each.idle) * each.start_bytes for each in self._others(function))

    def _new_sandboxes(self, function: FunctionSandboxes) -> int:
        free = min(self._machine.most_sandboxes - self.sandboxes, self._spare_tasks / _TASKS_FOR_AN_INVOCATION)
        return max(int(free) + sum(len(each.unused()) for each in self._others(function)), 0 if self.invocations else 1)

    def _others(self, function: FunctionSandboxes) -> list[FunctionSandboxes]:
        return [each for each in self._functions if each is not function and (each.idle or each.shared)]

    def _is_owed_one(self, function: FunctionSandboxes) -> bool:
        """A function with nothing running may draw on the reserve, and an idle worker always takes something."""
        fits = self.spare_bytes + self._unlikely_bytes > -self._reserve // 2
        return not function.busy and (fits or not any(self.demand()))

    def limit(self) -> str:
        """What would stop even a brief invocation in a new sandbox."""
        if self.is_at_most_sandboxes or (self._concurrency and self.invocations >= self._concurrency):
            return CEILING
        if self.spare_bytes < FORK_BYTES and self.invocations:
            return MEMORY
        return CPU if sum(self.demand().values()) + BRIEF > self._budget else ""

    def most_sandboxes(self) -> int:
        """An estimate of how many the memory and the ceiling allow, including those that exist."""
        busy = [each for each in self._functions if each.busy]
        cost = max((each.start_bytes + each.profile.next_bytes for each in busy), default=FORK_BYTES)
        more = min(self.spare_bytes // cost, self._spare_tasks / _TASKS_FOR_AN_INVOCATION)
        return max(1, min(self.sandboxes + int(max(0, more)), self._machine.most_sandboxes))
