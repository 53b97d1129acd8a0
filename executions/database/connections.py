"""The engine's own database connections."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from executions.database import connection_watch, sql
from executions.database.lending import Lender
from executions.database.outages import OUTAGE, is_busy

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

    def __init__(
        self, size: int, create: Callable[[], BaseDatabaseWrapper] | None = None, *, by_index: bool = False
    ) -> None:
        """With `by_index`, PostgreSQL is told to scan no table that has an index to offer."""
        self._by_index = by_index and sql.is_postgres()
        self._create = create or (lambda: connections.create_connection("default"))
        self._lender = Lender(size, self._add)

    def _add(self) -> BaseDatabaseWrapper:
        wrapper = self._create()
        wrapper.inc_thread_sharing()
        return wrapper

    def call(self, action: Callable[[], T]) -> T:
        own, lent = connections["default"], self._lender.take()
        connections["default"] = lent
        try:
            if self._by_index:
                sql.configure_session(sql.BY_INDEX)
            return action()
        except OUTAGE as error:
            if not is_busy(error):
                _close(lent)
                self._lender.for_each_free(_close)  # or each would have to fail in its turn
            raise
        finally:
            connections["default"] = own
            self._lender.give_back(lent)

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
        """Those that are in use stay open."""
        self._lender.for_each_free(_close)


def _close(wrapper: BaseDatabaseWrapper) -> None:
    with suppress(Error):
        wrapper.close()
