"""One database connection for all of a process's idempotency keys.

A thread that does slow work, or waits for a duplicate, then holds no connection of its own. This one is closed when it
has been idle for a second, and reopened, with its advisory locks, if the server drops it.
On PostgreSQL a sandbox has none: its worker runs its statements and holds its locks, for as long as the sandbox lives.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from django.db import Error, connections

from executions import conf
from executions.database import connection_watch, poolers, relay, sql
from executions.database.channel import Channel
from executions.database.connections import EngineConnections
from executions.database.outages import OUTAGE, is_busy, require_writable

T = TypeVar("T")
_TICK_SECONDS = 1
_LOCK_TIMEOUT_MS = 50
_RELAYED_AT_ONCE = 4
_KEEPALIVE = {"tcp_keepalives_idle": 5, "tcp_keepalives_interval": 2, "tcp_keepalives_count": 3}


def ask_for_keepalives(*, this_transaction_only: bool) -> None:
    """By default PostgreSQL would keep a vanished machine's locks for two hours."""
    if sql.is_postgres():
        settings = (f"set_config('{name}', '{value}', {this_transaction_only})" for name, value in _KEEPALIVE.items())
        sql.run(f"SELECT {', '.join(settings)}")


class _SideConnection:
    def __init__(self) -> None:
        self.advisory_locks: set[int] = set()
        self._turn = threading.RLock()
        self._wrapper: Any = None
        self._kept = self._pooler_checked = False
        self._used_at = 0.0

    def call(self, action: Callable[[], T]) -> T:
        with self._turn:
            own = connections["default"]
            try:
                return self._run(action)
            except OUTAGE:
                if self._wrapper is None or self._wrapper.is_usable():
                    raise
                self._close()
                return self._run(action)
            finally:
                connections["default"] = own
                self._used_at = time.monotonic()

    def lock(self, holder: int) -> None:
        with self._turn:
            self.call(lambda: sql.run("SELECT pg_advisory_lock_shared(%s::bigint)", [holder]))
            self.advisory_locks.add(holder)

    def unlock(self, holder: int) -> None:
        with self._turn, suppress(Error):  # a lost connection has released it
            self.advisory_locks.discard(holder)
            if self._wrapper is not None:
                self.call(lambda: sql.run("SELECT pg_advisory_unlock_shared(%s::bigint)", [holder]))

    def _run(self, action: Callable[[], T]) -> T:
        if self._wrapper is None:
            self._open()
        connections["default"] = self._wrapper
        return action()

    def _open(self) -> None:
        wrapper = connections["default"] = connections.create_connection("default")
        wrapper.inc_thread_sharing()
        options = {name: value for name, value in wrapper.settings_dict["OPTIONS"].items() if name != "pool"}
        wrapper.settings_dict = wrapper.settings_dict | {"OPTIONS": options, "CONN_HEALTH_CHECKS": False}
        # It waits only briefly for another transaction, because other threads wait for it.
        if sql.is_postgres():
            wrapper.settings_dict["OPTIONS"] = conf.POSTGRES_OPTIONS | options
            try:
                self._set_up_session(wrapper)
            except BaseException:
                wrapper.close()
                raise
        else:
            options["timeout"] = 1
            wrapper.ensure_connection()
        self._wrapper = wrapper
        if not self._kept:
            self._kept = True
            threading.Thread(target=self._keep, name="idempotency-keys", daemon=True).start()

    def _set_up_session(self, wrapper: Any) -> None:
        wrapper.ensure_connection()
        connection_watch.watch(wrapper)
        if not self._pooler_checked:
            poolers.require_session_mode()
            self._pooler_checked = True
        sql.run(f"SET lock_timeout = {_LOCK_TIMEOUT_MS}")
        ask_for_keepalives(this_transaction_only=False)
        sql.run("SELECT pg_advisory_lock_shared(unnest(%s::bigint[]))", [list(self.advisory_locks)])

    def _close(self) -> None:
        if self._wrapper is not None:
            with suppress(Error):
                self._wrapper.close()
            self._wrapper = None

    def _keep(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._turn, suppress(Error):
                if self.advisory_locks:
                    self.call(require_writable)  # in a failover, this takes the locks to the new primary
                elif time.monotonic() - self._used_at > _TICK_SECONDS:
                    self._close()
                    self._kept = False
                    return

    def before_fork(self) -> None:
        """SQLite loses track of its file locks in a child that inherits an open connection."""
        self._turn.acquire()
        if not self.advisory_locks:
            self._close()

    def after_fork_in_parent(self) -> None:
        self._turn.release()

    def after_fork_in_child(self) -> None:
        if self._wrapper is not None:
            with suppress(psycopg.Error):
                os.close(self._wrapper.connection.fileno())  # or the parent's locks would outlive the parent
        self.advisory_locks.clear()
        self._turn, self._wrapper, self._kept = threading.RLock(), None, False


class _ThroughWorker:
    def __init__(self) -> None:
        self._database = EngineConnections(_RELAYED_AT_ONCE, lambda: relay.create_connection(_LOCK_TIMEOUT_MS))
        self._turn = threading.Lock()
        self._locks: Channel | None = None  # of its own and never closed, since closing it releases them

    def call(self, action: Callable[[], T]) -> T:
        try:
            return self._database.call(action)
        except OUTAGE as error:
            if is_busy(error):
                raise
            return self._database.call(action)

    def lock(self, holder: int) -> None:
        self._ask("lock", holder)

    def unlock(self, holder: int) -> None:
        with suppress(Error):
            self._ask("unlock", holder)

    def _ask(self, request: str, holder: int) -> None:
        with self._turn:
            if self._locks is None or self._locks.socket.fileno() == -1:
                self._locks = relay.open_channel()
            self._locks.ask(request, holder)


_side, _through_worker = _SideConnection(), _ThroughWorker()
os.register_at_fork(
    before=_side.before_fork, after_in_parent=_side.after_fork_in_parent, after_in_child=_side.after_fork_in_child
)


def _current() -> _SideConnection | _ThroughWorker:
    return _through_worker if relay.is_attached() and sql.is_postgres() else _side


def call(action: Callable[[], T]) -> T:
    """Run an action that is safe to repeat, with the side connection as the thread's default one."""
    return _current().call(action)


def lock(holder: int) -> None:
    """Take an advisory lock, which lasts until `unlock` or the end of this process."""
    _current().lock(holder)


def unlock(holder: int) -> None:
    _current().unlock(holder)


def retry_on_outage(action: Callable[[], T], *, through_outages: bool) -> T:
    """`call`, repeated for as long as the database is busy or, with `through_outages`, away."""
    while True:
        try:
            return call(action)
        except OUTAGE as error:
            if not (through_outages or is_busy(error)):
                raise
            time.sleep(0.02 if is_busy(error) else 0.5)
