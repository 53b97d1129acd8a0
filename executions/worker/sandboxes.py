"""Starting a worker's fork server, and having processes forked from it. One thread at a time uses this."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection

from executions import processes
from executions.functions import sources
from executions.functions.registry import FunctionError, VersionId
from executions.functions.sources import Deployed, Source
from executions.worker import fork_server
from executions.worker.forking import Parent

_IMPORT_SECONDS = 120


class Sandboxes:
    def __init__(self, *, keep_code: bool = False) -> None:
        """With `keep_code`, the user's files are copied as they are discovered, and later imports use the copies."""
        # Every sandbox has the first open, whose first byte says to drain. The second is for handlers/snapshot.py.
        self._files = [tempfile.TemporaryFile() for _ in range(1 + keep_code)]  # noqa: SIM115
        os.pwrite(self._files[0].fileno(), b"\0", 0)
        self._start_server()

    def _start_server(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            descriptors = [theirs.fileno(), *(file.fileno() for file in self._files)]
            self._process = processes.python(
                "-m",
                fork_server.__name__,
                *map(str, descriptors),
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        ours.settimeout(_IMPORT_SECONDS)  # if it froze, no sandbox could be started or reaped again
        self.server = Parent(self._process.pid, ours)

    def fork(self, ends: Sequence[socket.socket]) -> tuple[Parent, int]:
        """A process that runs `loading.main` with these sockets, and the server that can kill it."""
        if self.server.is_lost or self._process.poll() is not None:
            self.server.close()
            self._process.kill()
            self._process.wait()
            self._start_server()
        return self.server, self.server.fork(ends)

    def drain(self) -> None:
        """Have every invocation suspend at its next step. Not by a signal: a handler may catch SIGTERM itself."""
        os.pwrite(self._files[0].fileno(), b"\1", 0)

    def discover(self, where: Iterable[Source]) -> dict[VersionId, Deployed]:
        """Import each source in a process of its own and collect what it registers."""
        return sources.combine(function for source in where for function in self._functions_of(source))

    def _functions_of(self, source: Source) -> list[Deployed]:
        found: str | list[Deployed] = f"Cannot load {source}: importing it took more than {_IMPORT_SECONDS} s."
        with ExitStack() as stack:
            ours, theirs = zip(*(map(stack.enter_context, socket.socketpair()) for _ in range(3)), strict=True)
            server, pid = self.fork(theirs)
            stack.callback(server.kill, pid)
            theirs[0].close()
            pipe = stack.enter_context(Connection(ours[0].detach()))
            try:
                pipe.send((source, None))
                if pipe.poll(_IMPORT_SECONDS):
                    _, found = pipe.recv()
            except (EOFError, OSError):
                found = f"Cannot load {source}: the process died while importing it."
        if isinstance(found, str):
            raise FunctionError(found)
        return found

    def close(self) -> None:
        self.server.close()
        self._process.wait()
        for file in self._files:
            file.close()
