"""A worker's sandboxes: forked on demand, kept warm, bounded in number, and retired when idle, old or grown."""

import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

from executions import processes
from executions.functions import sources
from executions.functions.registry import FunctionError, VersionId
from executions.functions.sources import Deployed, Source
from executions.worker import fork_server, memory
from executions.worker.fork_server import NUMBER

IDLE_SECONDS = 300
LIFETIME_SECONDS = 3600
_IMPORT_SECONDS = 120


@dataclass(eq=False)
class Sandbox:
    pid: int
    pipe: Connection
    version_id: VersionId | None
    server: subprocess.Popen[bytes]
    born_at: float = field(default_factory=time.monotonic)
    used_at: float = field(default_factory=time.monotonic)
    left_over: int = 0  # bytes of memory, from earlier invocations


class Sandboxes:
    def __init__(self, most: int = 1) -> None:
        self._most = most
        self._idle: list[Sandbox] = []  # least recently used first
        self._count = 0
        self._lock = threading.RLock()
        # Every sandbox has this file open. Its first byte says to drain, and its locks are the connection slots.
        self._shared = tempfile.TemporaryFile()  # noqa: SIM115
        os.pwrite(self._shared.fileno(), b"\0", 0)
        self._start_server()

    def _start_server(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            descriptors = [theirs.fileno(), self._shared.fileno()]
            self._server = processes.python(
                "-m",
                fork_server.__name__,
                *map(str, descriptors),
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )

    def _ask(self, pid: int, *descriptors: int) -> int:
        socket.send_fds(self._control, [NUMBER.pack(pid)], descriptors)
        if not (reply := self._control.recv(NUMBER.size)):
            self._server.wait()
            raise ConnectionError("The fork server has exited.")
        return NUMBER.unpack(reply)[0]

    def _fork(self, source: Source, version_id: VersionId | None) -> Sandbox:
        ours, theirs = socket.socketpair()
        with self._lock, ours, theirs:
            if self._count >= self._most and self._idle:
                self.kill(self._idle.pop(0))
            if self._server.poll() is not None:
                self._control.close()
                self._start_server()
            sandbox = Sandbox(self._ask(0, theirs.fileno()), Connection(ours.detach()), version_id, self._server)
            self._count += 1
        with suppress(OSError):  # if it is dead already, whoever reads from it finds out
            sandbox.pipe.send((source, version_id))
        return sandbox

    def take(self, function: Deployed) -> Sandbox:
        with self._lock:
            for sandbox in self._idle[::-1]:
                if sandbox.version_id == function.spec.version_id:
                    self._idle.remove(sandbox)
                    if not sandbox.pipe.poll():
                        return sandbox
                    self.kill(sandbox)  # it died while idle
            return self._fork(function.source, function.spec.version_id)

    def give_back(self, sandbox: Sandbox) -> None:
        sandbox.used_at = time.monotonic()
        if sandbox.used_at - sandbox.born_at > LIFETIME_SECONDS or memory.is_too_much(sandbox.left_over):
            self.kill(sandbox)
        else:
            with self._lock:
                self._idle.append(sandbox)

    def kill(self, sandbox: Sandbox) -> int | None:
        """Kill it with all that it started. Returns its exit code, or None if it died with the fork server."""
        with self._lock:
            self._count -= 1
            try:
                if sandbox.server.poll() is None:
                    with suppress(OSError):
                        return self._ask(sandbox.pid)
                fork_server.kill_group(sandbox.pid)
                return None
            finally:
                sandbox.pipe.close()

    def drain(self) -> None:
        """Have every invocation suspend at its next step. Not by a signal: a handler may catch SIGTERM itself."""
        os.pwrite(self._shared.fileno(), b"\1", 0)

    def retire_idle(self) -> None:
        with self._lock:
            while self._idle and time.monotonic() - self._idle[0].used_at > IDLE_SECONDS:
                self.kill(self._idle.pop(0))

    def discover(self, where: Iterable[Source]) -> dict[VersionId, Deployed]:
        """Import each source in a process of its own and collect what it registers."""
        return sources.combine(function for source in where for function in self._functions_of(source))

    def _functions_of(self, source: Source) -> list[Deployed]:
        sandbox = self._fork(source, None)
        found: str | list[Deployed] = f"Cannot load {source}: importing it took more than {_IMPORT_SECONDS} s."
        try:
            if sandbox.pipe.poll(_IMPORT_SECONDS):
                _, found = sandbox.pipe.recv()
        except (EOFError, OSError):
            found = f"Cannot load {source}: the process died while importing it."
        finally:
            self.kill(sandbox)
        if isinstance(found, str):
            raise FunctionError(found)
        return found

    def close(self) -> None:
        self._control.close()
        self._server.wait()
        self._shared.close()
