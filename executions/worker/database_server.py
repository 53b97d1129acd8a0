"""The worker's database connections, which all of its sandboxes share. The other end is database/relay.py.

A sandbox opens a channel for each request that it has in flight, and a thread here serves each channel. Whatever a
channel holds, be it a transaction, an advisory lock or a step's slot, is given up when the channel closes.
Checkpoints have channels of their own, which write_server.py serves.
"""

import logging
import os
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import connection, transaction

from executions.database import clock, connection_watch, relay, sql
from executions.database.channel import Channel, Closed
from executions.database.connections import EngineConnections
from executions.database.lending import Lender
from executions.database.outages import require_writable
from executions.handlers import step_slots
from executions.idempotency import side_connection
from executions.worker import direct_connection
from executions.worker.write_server import Writer, WriteServer

logger = logging.getLogger(__name__)
_STATEMENT_CONNECTIONS = 5
# A transaction keeps its connection while the sandbox thinks, and a shared sandbox can stand still with many open.
_TRANSACTIONS_OF_ONE_SANDBOX = 3


class DatabaseServer:
    def __init__(self) -> None:
        self.statements = EngineConnections(_STATEMENT_CONNECTIONS)
        self.writes = WriteServer()
        self.step_slots = Lender(step_slots.count(), object)
        self.often_writing: set[_Session] = set()

    def attach(self, from_sandbox: socket.socket) -> "Client":
        """Serve the sandbox at the other end of this socket, which is closed when the sandbox closes its own."""
        return Client(self, from_sandbox)

    def close(self) -> None:
        self.statements.close()
        self.writes.close()


class Client:
    """One sandbox."""

    def __init__(self, server: DatabaseServer, from_sandbox: socket.socket) -> None:
        self._server, self._socket = server, from_sandbox
        self._lock = threading.Lock()
        self._sessions: set[_Session | Writer] = set()
        self.transactions = threading.Semaphore(_TRANSACTIONS_OF_ONE_SANDBOX)
        self.stalled_at = float("-inf")  # when it last lost a transaction by going silent
        from_sandbox.settimeout(None)
        threading.Thread(target=self._accept, name="durable-channels", daemon=True).start()

    def _accept(self) -> None:
        while True:
            try:
                message, descriptors, *_ = socket.recv_fds(self._socket, 1, 1)
            except OSError:
                break
            if not message:
                break
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
                self._start(message, socket.socket(fileno=descriptor))
        self.close()
        with self._lock:
            self._socket.close()

    def _start(self, kind: bytes, end: socket.socket) -> None:
        session = Writer(end, self._end) if kind == relay.WRITES else _Session(self._server, self, Channel(end))
        with self._lock:
            self._sessions.add(session)
        try:
            if isinstance(session, Writer):
                self._server.writes.serve(session)
            else:
                threading.Thread(target=self._serve, args=[session], name="durable-channel", daemon=True).start()
        except (RuntimeError, OSError, ValueError):  # it is out of threads, or closing; the sandbox will try again
            self._end(session)

    def _serve(self, session: "_Session") -> None:
        try:
            session.serve()
        finally:
            self._end(session)

    def _end(self, session: "_Session | Writer") -> None:
        with self._lock:
            self._sessions.remove(session)
            session.socket.close()

    def waiting(self) -> bool:
        """Whether the sandbox has a request that is still unread or unanswered."""
        unread = select.poll()
        with self._lock:
            if self._socket.fileno() == -1:
                return False
            if any(session.busy for session in self._sessions):
                return True
            for end in (self._socket, *(session.socket for session in self._sessions)):
                unread.register(end, select.POLLIN)
            return bool(unread.poll(0)) or any(session.busy for session in self._sessions)

    def close(self) -> None:
        """The sandbox is dead, though a process that it started may still have its sockets open."""
        with self._lock:
            for end in (self._socket, *(session.socket for session in self._sessions)):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)


class _Session:
    """One channel."""

    def __init__(self, server: DatabaseServer, client: Client, channel: Channel) -> None:
        self._server, self._client, self.channel = server, client, channel
        self.socket = channel.socket
        self.busy = False
        self._advisory_locks: set[int] = set()
        self._slot: object | None = None

    def serve(self) -> None:
        try:
            while True:
                request, *arguments = self.channel.receive()
                self.busy = request != "take slot"  # that is a wait for other steps, not for the database
                if request in _ON_A_CONNECTION:
                    self._answer(self._borrowing, arguments[0], _ON_A_CONNECTION[request], *arguments[1:])
                else:
                    self._answer(_REQUESTS[request], self, *arguments)
        except Closed:
            pass
        except Exception:
            logger.exception("Could not serve a sandbox's request")
        finally:
            if self._slot is not None:
                self._server.step_slots.give_back(self._slot)
            self._server.often_writing.discard(self)
            for holder in self._advisory_locks:
                side_connection.unlock(holder)

    def _answer(self, action: Callable[..., Any], *arguments: Any) -> None:
        """Outside a transaction the connection is free again before the reply, which a frozen sandbox may not take."""
        try:
            value, error = action(*arguments), None
        except Closed:
            raise
        except Exception as raised:
            value, error = None, raised
        self.busy = False
        self.channel.reply(value, error)

    def _borrowing(self, lock_timeout_ms: int, action: Callable[..., Any], *arguments: Any) -> Any:
        def configured() -> Any:
            if sql.is_postgres():
                # A long wait for a lock is cut short and repeated, so that others get their turn on the connection.
                frozen = f"{sql.FROZEN_AFTER_SECONDS}s"
                timeouts = {"lock_timeout": str(lock_timeout_ms), "idle_in_transaction_session_timeout": frozen}
                sql.configure_session(sql.BY_INDEX | timeouts)
            return action(*arguments)

        return self._server.statements.call(configured)

    def begin(self, lock_timeout_ms: int) -> None:
        """Returns when the transaction has ended, so its own reply is the one to the commit or rollback."""
        asked_at = time.monotonic()
        try:
            with self._client.transactions:
                self._borrowing(lock_timeout_ms, self._serve_transaction, asked_at)
        except _Abandoned:
            raise Closed from None

    def _serve_transaction(self, asked_at: float) -> None:
        with transaction.atomic():
            if asked_at < self._client.stalled_at:
                raise _Abandoned  # or each that a frozen sandbox has asked for would be waited out in its turn
            self.socket.settimeout(sql.FROZEN_AFTER_SECONDS)
            try:
                self._answer(lambda: None)
                while True:
                    request, _, *arguments = self.channel.receive()
                    self.busy = True
                    if request in ("commit", "rollback"):
                        break
                    self._answer(_ON_A_CONNECTION[request], *arguments)
            except Closed:
                self._client.stalled_at = time.monotonic()
                raise _Abandoned from None
            self.socket.settimeout(None)
            if request == "rollback":
                transaction.set_rollback(True)

    def lock(self, holder: int) -> None:
        side_connection.lock(holder)
        self._advisory_locks.add(holder)

    def unlock(self, holder: int) -> None:
        self._advisory_locks.discard(holder)
        side_connection.unlock(holder)

    def take_slot(self) -> None:
        self._slot = self._server.step_slots.take()

    def is_among_few(self) -> bool:
        self._server.often_writing.add(self)
        return len(self._server.often_writing) <= direct_connection.FEW

    def slot_is_wanted(self) -> bool:
        return self._server.step_slots.wanted

    def clock_offset(self) -> float | None:
        return clock.offset(self._server.statements.call)

    def is_working(self, backend: int) -> bool | None:
        return connection_watch.is_working(connection.get_connection_params(), backend)


class _Abandoned(Exception):
    """The sandbox died or froze in a transaction. Unlike Closed it is no outage, so the connection is kept."""


_REQUESTS: dict[str, Callable[..., Any]] = {
    "begin": _Session.begin,
    "lock": _Session.lock,
    "unlock": _Session.unlock,
    "take slot": _Session.take_slot,
    "slot is wanted": _Session.slot_is_wanted,
    "is among few": _Session.is_among_few,
    "clock": _Session.clock_offset,
    "is working": _Session.is_working,
}


def _on_cursor(method: str, statement: str, parameters: Any) -> tuple[list[Any], int, int | None]:
    with connection.cursor() as cursor:
        getattr(cursor, method)(statement, parameters)
        rows = cursor.fetchall() if cursor.description else []
        return rows, cursor.rowcount, getattr(cursor, "lastrowid", None)


_ON_A_CONNECTION: dict[str, Callable[..., Any]] = {
    "run": sql.run,
    "cursor": _on_cursor,
    "require writable": require_writable,
}
