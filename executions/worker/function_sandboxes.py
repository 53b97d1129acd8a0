"""The sandboxes that a worker has for one function version."""

import time
from collections import deque
from dataclasses import dataclass, field

from executions.functions.sources import Deployed
from executions.worker import sharing
from executions.worker.forking import Parent
from executions.worker.meter import FORK_BYTES, Profile
from executions.worker.occupancy import Running
from executions.worker.watch import Sandbox


@dataclass(eq=False)
class Template:
    """A process that has imported the function, and forks its sandboxes."""

    own: Parent
    server: Parent  # which forked it
    imported_at: float
    loaded_bytes: int
    children: set[Sandbox] = field(default_factory=set)


class FunctionSandboxes:
    def __init__(self, function: Deployed) -> None:
        self.function, self.is_shared = function, sharing.is_shared(function.spec)
        self.profile = Profile()
        self.busy: set[Sandbox] = set()
        self.idle: list[Sandbox] = []  # isolated ones, least recently used first
        self.shared: list[Sandbox] = []  # whether busy or not
        self.waiting: deque[Running] = deque()  # claimed, and in need of an isolated sandbox
        self.invocations = 0
        self.served_at = time.monotonic()
        self.templates: list[Template] = []  # older ones stay until their sandboxes have gone
        self.template: Template | None = None
        self.unshareable = ""  # why each sandbox must import the function for itself
        self.import_bytes = 0

    @property
    def cores(self) -> float:
        return sum(sandbox.meter.cores for sandbox in self.busy)

    @property
    def start_bytes(self) -> int:
        """What one more sandbox costs before it runs anything."""
        return FORK_BYTES + (0 if self.template else self.import_bytes)

    @property
    def awaits_template(self) -> bool:
        """A sandbox that is importing may become the template, and forks of that cost far less than more imports."""
        return not (self.template or self.unshareable) and any(sandbox.control for sandbox in self.busy)

    def unused(self) -> list[Sandbox]:
        return self.idle + [sandbox for sandbox in self.shared if sandbox not in self.busy]
