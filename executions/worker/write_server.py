"""The thread that takes the checkpoints of all of a worker's sandboxes, and commits them in groups.

It never waits for one sandbox, so a sandbox that freezes in the middle of a message holds up no other.
"""

import logging
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

from executions.database.outages import log_and_continue
from executions.engine.group_commit import GroupCommit
from executions.worker.pipe import Pipe, Pipes

logger = logging.getLogger(__name__)
_MOST_WRITES = 200
# A commit costs about as much for one write as for ten. So while several sandboxes that have just been answered are
# likely to write again, a small group waits for them, but only for a moment.
_SEVERAL, _JUST_ANSWERED_SECONDS = 4, 0.01
_PAUSES, _PAUSE_SECONDS = 3, 0.001


class Writer:
    """A channel on which a sandbox sends nothing but writes, one at a time."""

    def __init__(self, end: socket.socket, on_close: Callable[["Writer"], None]) -> None:
        self.pipe, self.socket, self.on_close = Pipe(end), end, on_close
        self.busy = False  # a write of its own has been read, and is not yet answered


class WriteServer:
    def __init__(self) -> None:
        self._commits = GroupCommit()
        self._waiting: dict[Writer, Any] = {}  # their writes, oldest first
        self._answered_at: dict[Writer, float] = {}  # of those that have not written since, oldest first
        self._pipes = Pipes[Writer]()
        self._is_open = True
        threading.Thread(target=self._run, name="durable-commits", daemon=True).start()

    def serve(self, writer: Writer) -> None:
        self._pipes.add(writer.pipe, writer)

    def close(self) -> None:
        self._is_open = False
        self._pipes.interrupt()
        self._commits.close()  # now, if it is idle, since the process may end before the thread does

    def _run(self) -> None:
        while self._is_open:
            with log_and_continue("commit checkpoints"):
                self._gather()
                if self._waiting:
                    self._commit()
        for writer in self._pipes.owners():
            self._drop(writer)
        self._pipes.close()
        self._commits.close()

    def _gather(self) -> None:
        self._receive(timeout=0 if self._waiting else None)
        for _ in range(_PAUSES):
            if not self._expects_company():
                return
            time.sleep(_PAUSE_SECONDS)  # and not on the sockets, since each write would wake this thread
            self._receive(timeout=0)

    def _expects_company(self) -> bool:
        answered_at, long_ago = self._answered_at, time.monotonic() - _JUST_ANSWERED_SECONDS
        while answered_at and answered_at[oldest := next(iter(answered_at))] < long_ago:
            del answered_at[oldest]
        return len(answered_at) >= _SEVERAL and 0 < len(self._waiting) < len(answered_at)

    def _receive(self, timeout: float | None) -> None:
        for writer in self._pipes.wait(timeout):
            writer.busy = True  # before the socket is emptied, so that the sandbox never looks idle
            try:
                for write in writer.pipe.receive():
                    self._waiting[writer] = write
                    self._answered_at.pop(writer, None)
            except Exception:
                logger.exception("Could not read a sandbox's write")
                writer.pipe.is_closed = True
            writer.busy = writer in self._waiting
            if writer.pipe.is_closed:
                self._drop(writer)

    def _commit(self) -> None:
        group: dict[bytes, Writer] = {}
        for writer, write in self._waiting.items():
            # A fenced invocation may still be writing to the same execution as its successor.
            if write[0] in group or len(group) == _MOST_WRITES:
                break
            group[write[0]] = writer
        written, in_doubt = self._commits.commit([self._waiting.pop(writer) for writer in group.values()])
        now = time.monotonic()
        for execution_id, writer in group.items():
            writer.busy, self._answered_at[writer] = False, now
            try:
                writer.pipe.send(execution_id in written, in_doubt, in_doubt and in_doubt.__cause__)
            except Exception:
                logger.exception("Could not answer a sandbox's write")
                self._drop(writer)

    def _drop(self, writer: Writer) -> None:
        """To a sandbox that still lives this is a lost connection, after which it finds out what was written."""
        self._waiting.pop(writer, None)
        self._pipes.remove(writer.pipe)
        writer.on_close(writer)
