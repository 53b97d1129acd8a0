"""Handing an invocation to a sandbox and watching it until it ends, crashes or must be killed."""

import signal
import time
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from executions import conf
from executions.engine import hints, leases
from executions.engine.ending import Outcome
from executions.errors import error_object
from executions.functions.sources import Deployed
from executions.models import Execution
from executions.worker import memory
from executions.worker.sandboxes import Sandbox, Sandboxes

_LOOK_SECONDS = 0.2
_RELOAD_SECONDS = 30
# A sandbox gives up its token before it tells callers and admits the next in a queue, and must not be killed for that.
_FINISH_SECONDS = 5


@dataclass(eq=False)
class Running:
    execution: Execution
    since: float = field(default_factory=time.monotonic)
    cancelled: bool = False  # it was killed by an operator, or has lost its lease
    spared_until: float = 0  # set when its handler has returned
    saw_outage: bool = False
    moved_at: float = field(default_factory=time.monotonic)  # when its sandbox was last seen not to be stopped


def watch(running: Running, function: Deployed, sandboxes: Sandboxes) -> Outcome | None:
    """None if the sandbox ended the invocation itself. Otherwise it is dead, and this is the outcome to record."""
    try:
        sandbox = sandboxes.take(function)
    except OSError as error:
        return _ours("Runtime.NoSandbox", f"Could not start a sandbox: {error}", delay=1)
    try:
        outcome = _attend(running, sandbox)
    except (EOFError, OSError):
        return _death(sandboxes.kill(sandbox))
    if outcome is None:
        sandboxes.give_back(sandbox)
    else:
        sandboxes.kill(sandbox)
    return outcome


def _attend(running: Running, sandbox: Sandbox) -> Outcome | None:
    with suppress(BrokenPipeError):  # it may have said why it is gone
        sandbox.pipe.send({name: value for name, value in vars(running.execution).items() if name != "_state"})
    looked_at = time.monotonic()
    while True:
        if sandbox.pipe.poll(_LOOK_SECONDS):
            match sandbox.pipe.recv():
                case ("hint", function, version):
                    hints.send(function, version)
                case ("returned",):
                    running.spared_until = time.monotonic() + _FINISH_SECONDS
                case ("done", terminated, left_over):
                    sandbox.left_over = left_over
                    # A sandbox that has had SIGTERM would suspend every later invocation too.
                    return Outcome("INTERRUPTED") if terminated else None
                case ("unloadable", message):
                    return _ours("Runtime.ImportModuleError", message, delay=_RELOAD_SECONDS)
        if time.monotonic() - looked_at >= _LOOK_SECONDS:
            looked_at = time.monotonic()
            if outcome := _reason_to_kill(running, sandbox):
                return outcome


def _reason_to_kill(running: Running, sandbox: Sandbox) -> Outcome | None:
    timeout = running.execution.timeout
    if running.cancelled and time.monotonic() >= running.spared_until:
        return _ours("Runtime.Killed", "The invocation was killed.")
    if time.monotonic() - running.since > timeout:
        error = error_object("Sandbox.Timedout", f"The invocation timed out after {timeout} s.")
        return Outcome("INTERRUPTED" if running.saw_outage else "CRASHED", error=error)
    with suppress(psutil.Error):
        process = psutil.Process(sandbox.pid)
        if process.status() != psutil.STATUS_STOPPED:
            running.moved_at = time.monotonic()
        elif time.monotonic() - running.moved_at > leases.LEASE.total_seconds():
            # Its worker would renew the lease until the timeout, and on SQLite it may hold the only write lock.
            return _ours("Runtime.Frozen", "The sandbox was stopped by a signal and did not go on.")
        if process.memory_info().rss - sandbox.left_over > memory.limit_bytes():
            message = f"The sandbox used more than {conf.sandbox_memory_mb():,} MB (DURABLE_SANDBOX_MEMORY_MB)."
            return Outcome("CRASHED", error=error_object("Runtime.OutOfMemory", message))
    return None


def _death(code: int | None) -> Outcome:
    if code is None:
        return _ours("Runtime.SandboxLost", "The sandbox died with its fork server.")
    how = f"exited with status {code}" if code >= 0 else f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return Outcome("CRASHED", error=error_object("Runtime.ExitError", f"The sandbox {how}."))


def _ours(kind: str, message: str, delay: float = 0) -> Outcome:
    return Outcome("INTERRUPTED", error=error_object(kind, message), delay=delay)
