"""The engine's own database connections."""

import logging
import time
from collections.abc import Callable
from queue import LifoQueue
from typing import Any, TypeVar

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from executions.database import connection_watch
from executions.database.outages import OUTAGE, drop_connection

logger = logging.getLogger(__name__)
T = TypeVar("T")


def configure_for_role() -> None:
    """For a web server, worker, scheduler or sandbox, whatever a host project's settings say for its own processes."""
    connections.close_all()
    default: Any = connections["default"]
    if default.vendor == "postgresql":
        # Each of our threads keeps its connection, so they would use a pool up. Nor does a pool survive a fork.
        default.close_pool()
        default.settings_dict["OPTIONS"].pop("pool", None)
    connection_watch.watch_all()


class EngineConnections:
    """A few connections that any thread can borrow as its default one.

    Branches run on short-lived threads, and a handler may have a transaction open; a checkpoint must depend on neither.
    """

    def __init__(self, size: int) -> None:
        self._all = [connections.create_connection("default") for _ in range(size)]
        self._free: LifoQueue[BaseDatabaseWrapper] = LifoQueue()
        for wrapper in self._all:
            wrapper.inc_thread_sharing()
            self._free.put(wrapper)

    def call(self, action: Callable[[], T]) -> T:
        own, lent = connections["default"], self._free.get()
        connections["default"] = lent
        try:
            return action()
        except OUTAGE:
            drop_connection()
            raise
        finally:
            connections["default"] = own
            self._free.put(lent)

    def retry_on_outage(self, action: Callable[[], T]) -> T:
        """Repeat the action until the database takes it: giving up would throw a step's result away."""
        delay = 0.02
        while True:
            try:
                return self.call(action)
            except OUTAGE as error:
                if delay == 0.08:
                    logger.warning("Waiting for the database: %s", error)
                time.sleep(delay)
                delay = min(delay * 2, 0.5)

    def close(self) -> None:
        for wrapper in self._all:
            wrapper.close()
