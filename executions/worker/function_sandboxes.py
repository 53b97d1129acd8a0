"""The sandboxes that a worker has for one function version."""

import time
from collections import deque
from dataclasses import dataclass, field

from executions.engine import leases
from executions.functions.sources import Deployed
from executions.worker import memory, sharing
from executions.worker.forking import Parent
from executions.worker.meter import FORK_BYTES, Profile
from executions.worker.occupancy import Running
from executions.worker.watch import Sandbox

SPARE_SECONDS = 30  # how long an idle sandbox is kept
IDLE_SECONDS = 300  # the same for a function's last one
LIFETIME_SECONDS = 3600  # from the import


@dataclass(eq=False)
class Template:
    """A process that has imported the function, and forks its sandboxes."""

    own: Parent
    server: Parent  # which forked it
    imported_at: float
    loaded_bytes: int
    children: set[Sandbox] = field(default_factory=set)

    def end(self) -> None:
        self.own.close()
        self.server.kill(self.own.pid)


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

    def note_loaded(
        self, sandbox: Sandbox, server: Parent, pids: tuple[int, int], unshareable: str, sizes: tuple[int, ...]
    ) -> None:
        """The function has been imported for this sandbox. The importer is now a template, unless `unshareable`."""
        (importer, sandbox.pid), (sandbox.meter.loaded, self.import_bytes) = pids, sizes
        control, now = sandbox.control, time.monotonic()
        assert control
        if unshareable:
            control.close()
        else:
            control.settimeout(leases.LEASE.total_seconds())  # one that is frozen must not hold up other functions
            own = Parent(importer, control)
            server = sandbox.parent or server  # the forker may not have recorded it yet
            self.template = Template(own, server, now, sandbox.meter.loaded, {sandbox})
            self.templates.append(self.template)
            sandbox.parent = own
        self.unshareable, sandbox.imported_at = unshareable, now
        sandbox.meter.begin(sandbox.pid, now)
        sandbox.note_loaded()

    def take_back(self, sandbox: Sandbox, terminated: bool, left_over: int) -> bool:
        """One of its invocations is done. False if the sandbox is now to be killed."""
        sandbox.used_at = now = time.monotonic()
        if not sandbox.shared:
            sandbox.meter.end(sandbox.pid or 0, now, left_over)
            sandbox.left_over, sandbox.meter.resident = left_over, 0
        # A sandbox that has had SIGTERM would suspend every later invocation too.
        if terminated or now - sandbox.imported_at > LIFETIME_SECONDS or memory.is_too_much(sandbox.left_over):
            sandbox.is_retiring = True
        if not sandbox.occupancy.running:
            self.busy.discard(sandbox)
            if sandbox.is_retiring:
                return False
            if not sandbox.shared:
                self.idle.append(sandbox)
        return True

    def remove(self, sandbox: Sandbox) -> None:
        self.busy.discard(sandbox)
        for sandboxes in (self.idle, self.shared):
            if sandbox in sandboxes:
                sandboxes.remove(sandbox)

    def unused(self) -> list[Sandbox]:
        return self.idle + [sandbox for sandbox in self.shared if sandbox not in self.busy]

    def idle_too_long(self, now: float, *, is_short_of_memory: bool) -> list[Sandbox]:
        spare, last = (1, SPARE_SECONDS) if is_short_of_memory else (SPARE_SECONDS, IDLE_SECONDS)
        unused = sorted(self.unused(), key=lambda sandbox: sandbox.used_at)
        return [each for each in unused if now - each.used_at > (last if each is unused[-1] else spare)]

    def take_spent_templates(self, now: float) -> list[Template]:
        """The caller ends them."""
        if template := self.template:
            is_unused = not template.children and now - self.served_at > SPARE_SECONDS
            if is_unused or now - template.imported_at > LIFETIME_SECONDS or template.own.is_gone():
                self.template = None
        older = [each for each in self.templates if each is not self.template]
        spent = [each for each in older if not each.children or each.own.is_gone()]
        self.templates = [each for each in self.templates if each not in spent]
        return spent
