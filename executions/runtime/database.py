"""The engine's own connections, and riding out a database that is busy or away."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import LifoQueue
from typing import TypeVar

from django.db import Error, InterfaceError, InternalError, OperationalError, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper

logger = logging.getLogger(__name__)
T = TypeVar("T")
OUTAGE = (OperationalError, InterfaceError, InternalError)
_COMPLAIN_EVERY_SECONDS = 30
_complained_at: dict[str, float] = {}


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

    def insist(self, action: Callable[[], T]) -> T:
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


def drop_connection() -> None:
    with suppress(Error):
        connection.close()


@contextmanager
def surviving(what: str) -> Iterator[None]:
    """For a loop that must outlast any error: log it, and reconnect next time."""
    try:
        yield
    except OUTAGE as error:
        if time.monotonic() - _complained_at.get(what, float("-inf")) > _COMPLAIN_EVERY_SECONDS:
            _complained_at[what] = time.monotonic()
            logger.warning("Could not %s: %s", what, str(error).strip().partition("\n")[0])
        drop_connection()
    except Exception:
        logger.exception("Could not %s", what)
        drop_connection()
