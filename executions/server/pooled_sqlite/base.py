"""A new SQLite connection parses the whole schema, and a closed one keeps a descriptor while any other is open.

So the web server's threads share a bounded number of connections, which are never closed.
"""

import sqlite3
from queue import Empty, LifoQueue
from typing import Any

from django.db.backends.sqlite3 import base

_SIZE = 32
_WAIT_SECONDS = 120  # as long as those who hold the connections may wait for the write lock


class DatabaseWrapper(base.DatabaseWrapper):
    pool: LifoQueue[sqlite3.Connection | None] = LifoQueue()
    for _ in range(_SIZE):
        pool.put(None)  # room for a connection that has not been needed yet

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        try:
            idle = self.pool.get(timeout=_WAIT_SECONDS)
        except Empty:
            raise sqlite3.OperationalError(f"database is locked: all {_SIZE} connections are in use") from None
        try:
            return idle or super().get_new_connection(conn_params)
        except BaseException:
            self.pool.put(None)
            raise

    def _close(self) -> None:
        reusable = None
        try:
            self.connection.rollback()
            reusable = self.connection
        finally:
            self.pool.put(reusable)
