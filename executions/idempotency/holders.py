"""Telling a slow holder of a key from a dead one.

A holder is a random number, locked for as long as its call lasts: with an advisory lock on PostgreSQL, and a byte lock
on a file beside SQLite's. The lock goes when the process does. A lease would instead lapse under a call that keeps the
GIL, and on SQLite behind any long transaction.
"""

import fcntl
import os
import secrets
import tempfile
from datetime import datetime
from functools import cache

from django.db import connection

from executions.database import sql
from executions.idempotency import side_connection

# A living holder whose connection PostgreSQL dropped has this long to take its lock again.
_RECONNECT_SECONDS = 5.0
# After a failover it must first find out that the old server has gone silent, and then find the new one.
_FAILOVER_SECONDS = 30.0
# On a promoted standby, the second is the time of the last transaction that it had from the old primary.
_SERVER_CHANGED = "SELECT %s::timestamptz <= greatest(pg_postmaster_start_time(), pg_last_xact_replay_timestamp())"
_LOCKED = """SELECT 1 FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = %s"""

_own: set[int] = set()  # a process cannot see its own byte locks
os.register_at_fork(after_in_child=_own.clear)


def new() -> int:
    return secrets.randbits(62)


def lock(holder: int) -> None:
    if holder in _own:
        return
    if sql.is_postgres():
        side_connection.lock(holder)
    else:
        fcntl.lockf(_lock_file(), fcntl.LOCK_EX, 1, holder)
    _own.add(holder)


def unlock(holder: int) -> None:
    if holder not in _own:
        return
    _own.remove(holder)
    if sql.is_postgres():
        side_connection.unlock(holder)
    else:
        fcntl.lockf(_lock_file(), fcntl.LOCK_UN, 1, holder)


def is_present(holder: int) -> bool:
    if holder in _own:
        return True
    if sql.is_postgres():
        return bool(sql.run(_LOCKED, [holder]))
    try:
        fcntl.lockf(_lock_file(), fcntl.LOCK_SH | fcntl.LOCK_NB, 1, holder)
    except (BlockingIOError, PermissionError):
        return True
    fcntl.lockf(_lock_file(), fcntl.LOCK_UN, 1, holder)
    return False


def grace_seconds(taken_at: datetime) -> float:
    """How long the holder of an idempotency key that was taken then must be absent to count as dead."""
    if not sql.is_postgres():
        return 0
    return _FAILOVER_SECONDS if sql.run(_SERVER_CHANGED, [taken_at]) == [(True,)] else _RECONNECT_SECONDS


def _lock_file() -> int:
    return _open_beside(str(connection.settings_dict["NAME"]))


@cache
def _open_beside(database: str) -> int:
    """Never closed: closing any descriptor of a file releases all of the process's locks on it."""
    if os.path.isfile(database):
        return os.open(f"{os.path.realpath(database)}.holders", os.O_RDWR | os.O_CREAT, 0o600)
    with tempfile.TemporaryFile() as file:  # a test database in memory
        return os.dup(file.fileno())
