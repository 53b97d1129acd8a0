"""The rules of a shared sandbox, which runs many invocations of a function that has `isolation="thread"`.

A thread cannot be killed, and a crash does not say which thread caused it. So to end one invocation the worker empties
the process and then kills it, and after a crash it runs each invocation in a process of its own to find the culprit.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

from executions.engine.ending import Outcome
from executions.errors import NEIGHBOUR_KILLED, OUT_OF_MEMORY, SHARED_CRASH, error_object
from executions.functions.registry import Spec
from executions.models import Execution
from executions.worker.occupancy import Occupancy, Running

# This bounds how many invocations one crash can interrupt.
MOST_INVOCATIONS = 1000
# How long the others get to reach their next operation. With the worker's looks, the process is dead within 10 s.
GRACE_SECONDS = 9.5
# Handed over, but not yet taken up. A sandbox that is short of processor or database time thus leaves work to others.
_MOST_UNSTARTED = 32
# One that leaves a message unanswered for this long is stuck, as when a step holds the global interpreter lock.
_STUCK_SECONDS = 1


def is_shared(spec: Spec) -> bool:
    return spec.isolation == "thread"


def runs_alone(execution: Execution) -> bool:
    """Until it makes progress, which resets these counts."""
    suspected = execution.interruptions > 0 and execution.error_type in (SHARED_CRASH, OUT_OF_MEMORY)
    return suspected or execution.crashes > 0


class _Unanswered:
    def __init__(self) -> None:
        self.count, self._silent_since = 0, 0.0

    def add(self, count: int) -> None:
        if not self.count:
            self._silent_since = time.monotonic()
        self.count += count

    def answer(self, count: int) -> None:
        self.count, self._silent_since = self.count - count, time.monotonic()

    def is_overdue(self) -> bool:
        return self.count > 0 and time.monotonic() - self._silent_since > _STUCK_SECONDS


class Shared(Occupancy):
    def __init__(self, send: Callable[..., None]) -> None:
        super().__init__(send)
        self._unstarted, self._unconfirmed_halts = _Unanswered(), _Unanswered()
        self._is_full = False  # it has no memory or threads for more
        self._culprits: dict[Running, Outcome] = {}
        self._dies_at: float | None = None

    def room(self) -> int:
        if self._dies_at is not None or self._is_full or self._unstarted.is_overdue():
            return 0
        return min(MOST_INVOCATIONS - len(self.running), _MOST_UNSTARTED - self._unstarted.count)

    def admit(self, batch: Sequence[Running]) -> None:
        self._unstarted.add(len(batch))
        super().admit(batch)

    def hear(self, message: tuple[Any, ...]) -> None:
        match message:
            case ("started", count, is_full):
                self._unstarted.answer(count)
                self._is_full |= is_full
            case ("halting",):
                self._unconfirmed_halts.answer(1)
            case _:
                super().hear(message)

    def must_die(self, faults: dict[Running, Outcome]) -> bool:
        """A culprit stays among the running, and so keeps its lease, until the process is dead."""
        # Once its handler has returned, an invocation is only writing its end, and is no reason to end the others.
        new = {each: faults[each] for each in faults if each not in self._culprits and not each.spared_until}
        if new:
            self._culprits |= new
            self._unconfirmed_halts.add(1)
            self.send("halt", [running.execution.token for running in new])
            if self._dies_at is None:
                self._dies_at = time.monotonic() + GRACE_SECONDS
        if self._dies_at is None:
            return False
        only_culprits = all(running in self._culprits for running in self.running.values())
        # Of several that time out together, one may have stopped the others. The answer to "halt" tells.
        halts = self._unconfirmed_halts
        blame_is_known = len(self.running) <= 1 or not halts.count or halts.is_overdue()
        return time.monotonic() >= self._dies_at or (only_culprits and blame_is_known)

    def outcomes(self, faults: dict[Running, Outcome], cause: Outcome | None) -> dict[Running, Outcome]:
        faults, had_company = faults | self._culprits, len(self.running) > 1
        if cause is None and had_company and self._unconfirmed_halts.is_overdue():
            # Whichever invocation stopped the process made the others time out too.
            faults = {running: outcome for running, outcome in faults.items() if outcome.status != "CRASHED"}
            cause = _crash("The sandbox stopped responding, and an invocation in it timed out or was killed.")
        elif cause is None:
            message = "Another invocation in its shared sandbox timed out or was killed, which ends the process."
            cause = Outcome("INTERRUPTED", error=error_object(NEIGHBOUR_KILLED, message))
        elif cause.status == "CRASHED" and had_company:
            cause = _crash(str((cause.error or {}).get("ErrorMessage")))
        return super().outcomes(faults, cause)


def _crash(what_happened: str) -> Outcome:
    message = f"{what_happened} It was shared, so another invocation may have been the cause."
    return Outcome("INTERRUPTED", error=error_object(SHARED_CRASH, message))
