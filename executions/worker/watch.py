"""A sandbox as its worker sees it, and the reasons to kill it."""

import signal
import socket
import time
from collections.abc import Iterable
from typing import Any

from executions import conf
from executions.engine import leases
from executions.engine.ending import Outcome
from executions.errors import OUT_OF_MEMORY, error_object
from executions.worker import memory, usage
from executions.worker.database_server import Client
from executions.worker.forking import Parent
from executions.worker.machine import Machine
from executions.worker.meter import Meter
from executions.worker.occupancy import Occupancy, Running
from executions.worker.pipe import Pipe
from executions.worker.sharing import Shared

# A sandbox gives up its token before it tells callers and admits the next in a queue, and must not be killed for that.
FINISH_SECONDS = 5
_RELOAD_SECONDS = 30
_STATE_SECONDS = 1
_CROWDED_OUT_WITHOUT_BLAME = 5


class Sandbox:
    def __init__(self, pipe: Pipe, channel: Client, meter: Meter, *, shared: bool) -> None:
        self.pipe, self.channel, self.meter, self.shared = pipe, channel, meter, shared
        self.occupancy = (Shared if shared else Occupancy)(self.send)
        self.pid: int | None = None  # until it has been forked
        self.parent: Parent | None = None
        # While it imports its function: the socket that would lead to it as a template, and what waits to be sent.
        self.control: socket.socket | None = None
        self._held: list[tuple[Any, ...]] = []
        self.imported_at = self.used_at = self._moved_at = self._asked_at = time.monotonic()
        self.left_over = 0  # bytes of memory, from earlier invocations
        self.is_retiring = False  # it takes no more invocations
        self.is_dead = False
        self.failure: Outcome | None = None  # why it could not start

    def send(self, *message: Any) -> None:
        if self.control:
            self._held.append(message)
        else:
            self.pipe.send(*message)

    def note_loaded(self) -> None:
        self.control = None
        while self._held:
            self.send(*self._held.pop(0))

    def close(self) -> None:
        self.pipe.socket.close()
        if self.control:
            self.control.close()

    def room(self) -> int:
        return 0 if self.is_retiring else self.occupancy.room()

    def faults(self, now: float) -> dict[Running, Outcome]:
        """The invocations that must end."""
        found = {}
        for running in self.occupancy.running.values():
            if running.cancelled and now >= running.spared_until:
                found[running] = interrupted("Runtime.Killed", "The invocation was killed.")
            elif now - running.since > (timeout := running.execution.timeout):
                error = error_object("Sandbox.Timedout", f"The invocation timed out after {timeout} s.")
                found[running] = Outcome("INTERRUPTED" if running.saw_outage else "CRASHED", error=error)
        return found

    def reason_to_kill(self, now: float) -> Outcome | None:
        """What is wrong with the process as a whole."""
        if self.pid and now - self._asked_at >= _STATE_SECONDS:
            if not usage.is_stopped(self.pid) or now - self._asked_at > leases.GRACE.total_seconds():
                self._moved_at = now  # after so long without a look, nothing is known of the time between
            self._asked_at = now
            if now - self._moved_at >= leases.LEASE.total_seconds():
                # Its worker would renew the lease until the timeout, and it may hold locks in the database.
                return interrupted("Runtime.Frozen", "The sandbox was stopped by a signal and did not go on.")
        if self.meter.resident - self.left_over > memory.limit_bytes():
            message = f"The sandbox used more than {conf.sandbox_memory_mb():,} MB (DURABLE_SANDBOX_MEMORY_MB)."
            return Outcome("CRASHED", error=error_object(OUT_OF_MEMORY, message))
        return None


class Deaths:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._oom_kills = machine, machine.oom_kills()

    def cause(self, sandbox: Sandbox, code: int | None, *, had_company: bool) -> Outcome:
        """For a sandbox that the worker did not kill."""
        if code == -signal.SIGKILL and self._machine.oom_kills() > self._oom_kills:
            self._oom_kills += 1
            sandbox.meter.note_out_of_memory(memory.limit_bytes())
            return out_of_memory(sandbox.occupancy.running.values(), had_company=had_company)
        return death(code)


def death(code: int | None) -> Outcome:
    if code is None:
        return interrupted("Runtime.SandboxLost", "The sandbox died with the process that it was forked from.")
    how = f"exited with status {code}" if code >= 0 else f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return Outcome("CRASHED", error=error_object("Runtime.ExitError", f"The sandbox {how}."))


def out_of_memory(killed: Iterable[Running], *, had_company: bool) -> Outcome:
    """With others of its function running, the worker probably began too many.

    But in a function that always has work, an invocation that fits nowhere always has company too.
    """
    message = "The worker ran out of memory, and the system killed the sandbox."
    if had_company and all(each.execution.interruptions < _CROWDED_OUT_WITHOUT_BLAME for each in killed):
        return interrupted(OUT_OF_MEMORY, f"{message} Fewer will run at once.", delay=1)
    return Outcome("CRASHED", error=error_object(OUT_OF_MEMORY, message))


def not_started(error: Exception) -> Outcome:
    return interrupted("Runtime.NoSandbox", f"Could not start a sandbox: {error}", delay=1)


def unloadable(message: str) -> Outcome:
    return interrupted("Runtime.ImportModuleError", message, delay=_RELOAD_SECONDS)


def interrupted(kind: str, message: str, delay: float = 0) -> Outcome:
    return Outcome("INTERRUPTED", error=error_object(kind, message), delay=delay)
