"""A sandbox's way to the database: a Django connection whose statements run on its worker's connections.

It borrows one of those for each statement or transaction, so it can keep nothing in a session.
The other end is worker/database_server.py.
"""

import os
import socket
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import islice
from typing import Any
from weakref import WeakSet

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from executions.database.channel import Channel, Closed

# The kinds of channel. One of the second takes only checkpoints that the worker may commit together with others.
REQUESTS, WRITES = b"r", b"w"
_to_worker: socket.socket | None = None  # carries nothing but the worker's ends of new channels
_channels: WeakSet[Channel] = WeakSet()


def attach(to_worker: socket.socket) -> None:
    global _to_worker
    _to_worker = to_worker


def is_attached() -> bool:
    return _to_worker is not None


def detach() -> None:
    """A process that a step forks makes its own connections, and must not keep the sandbox's locks alive."""
    global _to_worker
    _to_worker = None
    for channel in list(_channels):
        channel.close()


os.register_at_fork(after_in_child=detach)


def open_channel(kind: bytes = REQUESTS) -> Channel:
    if _to_worker is None:
        raise Closed("This process has no worker.")
    try:
        ours, theirs = socket.socketpair()
        _channels.add(channel := Channel(ours))
        with theirs:
            socket.send_fds(_to_worker, [kind], [theirs.fileno()])
    except OSError as error:
        raise Closed(f"Could not open a channel to the worker: {error}") from None
    return channel


def ask_once(*request: Any) -> Any:
    channel = open_channel()
    try:
        return channel.ask(*request)
    finally:
        channel.close()


def create_connection(lock_timeout_ms: int) -> BaseDatabaseWrapper:
    own: Any = connections["default"]
    wrapper = _relayed(own.__class__)(own.settings_dict | {"CONN_HEALTH_CHECKS": False}, "default")
    wrapper.lock_timeout_ms = lock_timeout_ms
    return wrapper


@cache
def _relayed(backend: type[BaseDatabaseWrapper]) -> Any:
    return type("RelayedDatabaseWrapper", (Relayed, backend), {})


class Relayed:
    """Mixed into the backend's DatabaseWrapper, which still writes the SQL and converts the values."""

    connection: Any
    lock_timeout_ms: int
    pool = None
    queries_logged = False  # logging a statement would take the real driver
    _in_transaction = False
    _writes: Channel | None = None

    def offer(self, write: tuple[Any, ...]) -> bool:
        """Whether the worker has committed it."""
        if self._writes is None or self._writes.socket.fileno() == -1:
            self._writes = open_channel(WRITES)
        return self._writes.ask(*write)

    def ask(self: Any, request: str, *arguments: Any) -> Any:
        if self.connection is None:
            self.ensure_connection()
        return self.connection.ask(request, self.lock_timeout_ms, *arguments)

    def connect(self) -> None:
        self.connection = open_channel()
        self.autocommit = True
        self._in_transaction = self.in_atomic_block = self.needs_rollback = self.closed_in_transaction = False
        self.savepoint_ids: list[str] = []
        self.atomic_blocks: list[Any] = []

    def is_usable(self) -> bool:
        return self.connection is not None and self.connection.socket.fileno() != -1

    @cached_property
    def pg_version(self) -> int:
        return int(self.ask("run", "SHOW server_version_num", ())[0][0])

    def create_cursor(self, name: str | None = None) -> "_Cursor":
        return _Cursor(self)

    def chunked_cursor(self: Any) -> Any:
        return self.cursor()

    def _set_autocommit(self, autocommit: bool) -> None:
        if not autocommit:
            self._start_transaction_under_autocommit()

    def _start_transaction_under_autocommit(self) -> None:
        self.ask("begin")
        self._in_transaction = True

    def _commit(self) -> None:
        self._end("commit")

    def _rollback(self) -> None:
        self._end("rollback")

    def _end(self, how: str) -> None:
        if self._in_transaction:
            self._in_transaction = False
            self.ask(how)

    def _close(self) -> None:
        self.connection.close()


class _Cursor:
    """As much of a DB-API cursor as the ORM uses."""

    def __init__(self, database: Relayed) -> None:
        self._database = database
        self._rows: Iterator[Any] = iter(())
        self.rowcount, self.lastrowid = -1, None

    def execute(self, statement: str, parameters: Any = None) -> None:
        self._send("execute", statement, parameters)

    def executemany(self, statement: str, parameters: Iterable[Any]) -> None:
        self._send("executemany", statement, list(parameters))

    def _send(self, *request: Any) -> None:
        rows, self.rowcount, self.lastrowid = self._database.ask("cursor", *request)
        self._rows = iter(rows)

    def __iter__(self) -> Iterator[Any]:
        return self._rows

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchmany(self, size: int = 1) -> list[Any]:
        return list(islice(self._rows, size))

    def fetchall(self) -> list[Any]:
        return list(self._rows)

    def close(self) -> None:
        self._rows = iter(())
