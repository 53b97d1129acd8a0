"""The invocations that wait in place on this worker: how many may, and passing nudges on to them.

One query finds the changes that no nudge announced, however many wait. The same socket hears of children that end.
"""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from executions.database import sql
from executions.database.outages import OUTAGE
from executions.engine import nudges
from executions.models import Execution
from executions.worker.child_ends import ChildEnds

POLL_SECONDS = 0.1
# However fast hints come, it rests this many times as long as each look took.
_REST = 3
_INVOKED = f"SELECT id, token, revision FROM {Execution._meta.db_table} WHERE token IS NOT NULL AND worker = %s"


@dataclass(eq=False)
class _Waiter:
    sandbox: Any  # its socket's address
    token: str
    told: int  # the latest revision that it has been told of


class Waiters:
    """They never hold more than half of the worker's room, so what they wait for can always run."""

    def __init__(
        self,
        worker: str,
        call: Callable[[Callable[[], Any]], Any],
        concurrency: int | None,
        most_sandboxes: Callable[[], int],
        draining: threading.Event,
    ) -> None:
        """`call` runs an action on a database connection."""
        self._worker, self._call, self._draining = worker, call, draining
        self._concurrency, self._most_sandboxes = concurrency, most_sandboxes
        self._waiters: dict[UUID, _Waiter] = {}  # oldest first
        self._sandboxes: dict[Any, set[UUID]] = {}
        self._lock, self._hinted, self._begun = threading.Lock(), threading.Event(), threading.Event()
        self._socket, self._address = nudges.new_socket(), nudges.address(worker)
        self._child_ends = ChildEnds()
        self._closed = False

    def __len__(self) -> int:
        return len(self._waiters)

    def start(self) -> None:
        self._socket.bind(self._address)
        threading.Thread(target=self._receive, name="durable-nudges", daemon=True).start()
        threading.Thread(target=self._poll, name="durable-waiters", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self._begun.set()
        self._send(b"", self._address)  # which wakes the thread that reads
        self._child_ends.close()
        if not self._address.startswith("\0"):
            Path(self._address).unlink(missing_ok=True)

    def look(self) -> None:
        """Poll now, as when a process on another machine has changed one of this worker's executions."""
        self._hinted.set()

    def _receive(self) -> None:
        with self._socket:
            while not self._closed:
                message, sender = self._socket.recvfrom(nudges.MESSAGE.size)
                if len(message) == nudges.MESSAGE.size:
                    with self._lock, suppress(ValueError):  # any process on this machine can send one
                        self._handle(sender, *nudges.MESSAGE.unpack(message))

    def _handle(self, sender: Any, kind: bytes, raw_id: bytes, revision: int, detail: bytes) -> None:
        execution_id = UUID(bytes=raw_id)
        waiter = self._waiters.get(execution_id)
        if kind == nudges.CHANGED and waiter:
            self._nudge(execution_id, waiter, revision)
        elif kind == nudges.ENDED:
            self._child_ends.add(UUID(detail.decode()), execution_id, revision)
        elif kind == nudges.FORGET and waiter and waiter.sandbox == sender:
            self._remove(execution_id)
        elif kind == nudges.LISTEN and sender:
            if waiter:
                self._remove(execution_id)
            self._waiters[execution_id] = _Waiter(sender, detail.decode(errors="replace"), revision)
            self._sandboxes.setdefault(sender, set()).add(execution_id)
            self._make_room()
            self._begun.set()

    def _poll(self) -> None:
        while self._begun.wait() and not self._closed:
            self._hinted.wait(POLL_SECONDS)
            self._hinted.clear()
            with self._lock:
                self._make_room()
                if not (waiters := dict(self._waiters)):
                    self._begun.clear()
                    continue
            began = time.monotonic()
            with suppress(*OUTAGE):  # the worker's heartbeat reports it
                self._compare(waiters)
            time.sleep(min((time.monotonic() - began) * _REST, POLL_SECONDS))

    def _compare(self, waiters: dict[UUID, _Waiter]) -> None:
        rows = self._call(partial(sql.run, _INVOKED, [self._worker]))
        invoked = {(UUID(str(execution_id)), token): revision for execution_id, token, revision in rows}
        with self._lock:
            for execution_id, waiter in waiters.items():
                if self._waiters.get(execution_id) is not waiter:
                    continue
                if revision := invoked.get((execution_id, waiter.token)):
                    self._nudge(execution_id, waiter, revision)
                else:  # its sandbox has died, or it has lost its lease
                    self._dismiss(execution_id)

    def _make_room(self) -> None:
        """The newest leave first."""
        most = len(self._waiters) if self._concurrency is None else self._concurrency // 2
        sandboxes = 0 if self._draining.is_set() else self._most_sandboxes() // 2
        while len(self._waiters) > most:
            self._dismiss(next(reversed(self._waiters)))
        while len(self._sandboxes) > sandboxes:
            for execution_id in list(next(reversed(self._sandboxes.values()))):
                self._dismiss(execution_id)

    def _nudge(self, execution_id: UUID, waiter: _Waiter, revision: int) -> None:
        if revision > waiter.told and self._send(
            nudges.message(nudges.CHANGED, execution_id, revision), waiter.sandbox
        ):
            waiter.told = revision

    def _dismiss(self, execution_id: UUID) -> None:
        """If this message is lost, the invocation hears nothing more, and so suspends when its time is up."""
        self._send(nudges.message(nudges.LEAVE, execution_id), self._remove(execution_id).sandbox)

    def _remove(self, execution_id: UUID) -> _Waiter:
        waiter = self._waiters.pop(execution_id)
        self._sandboxes[waiter.sandbox].remove(execution_id)
        if not self._sandboxes[waiter.sandbox]:
            del self._sandboxes[waiter.sandbox]
        return waiter

    def _send(self, message: bytes, address: Any) -> bool:
        """Never blocks, since a sandbox may be frozen or dead."""
        try:
            self._socket.sendto(message, socket.MSG_DONTWAIT, address)
        except BlockingIOError:  # a socket may queue as few as ten messages
            self.look()
            return False
        except OSError:
            return False
        return True
