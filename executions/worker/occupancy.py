"""The invocations that are in one sandbox, and what becomes of them when something goes wrong there."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from executions.engine.ending import Outcome
from executions.models import Execution


@dataclass(eq=False)
class Running:
    execution: Execution
    since: float = field(default_factory=time.monotonic)  # when it was claimed, and later when a sandbox got it
    cancelled: bool = False  # it was killed by an operator, or has lost its lease
    spared_until: float = 0  # set when its handler has returned
    saw_outage: bool = False


class Occupancy:
    """The rules of an isolated sandbox. The worker calls these under one lock, so none may block or query."""

    def __init__(self, send: Callable[..., None]) -> None:
        self.send = send  # its arguments reach the sandbox as one tuple
        self.running: dict[str | None, Running] = {}  # by token

    def room(self) -> int:
        """How many more invocations the sandbox takes now."""
        return 0 if self.running else 1

    def admit(self, batch: Sequence[Running]) -> None:
        self.running |= {running.execution.token: running for running in batch}
        rows = [{name: value for name, value in vars(each.execution).items() if name != "_state"} for each in batch]
        self.send("run", rows)

    def release(self, token: str, terminated: bool, left_over: int) -> Running:
        """The sandbox has ended this invocation itself."""
        return self.running.pop(token)

    def hear(self, message: tuple[Any, ...]) -> None:
        """A message that only this kind of sandbox sends."""
        raise ValueError(f"An isolated sandbox does not send {message[0]!r}.")

    def must_die(self, faults: dict[Running, Outcome]) -> bool:
        """Asked five times a second. `faults` are the invocations that have timed out or been killed."""
        return bool(faults)

    def outcomes(self, faults: dict[Running, Outcome], cause: Outcome | None) -> dict[Running, Outcome]:
        """How each invocation ends, now that the sandbox is dead. `cause` is None if it died by `must_die`."""
        return {running: faults.get(running) or cause or Outcome("INTERRUPTED") for running in self.running.values()}
