"""Giving up on a PostgreSQL connection that stays open but is of no use: it never answers, or it refuses writes.

A fixed time limit would also cut off a migration or a wait for a lock. So when a query has had no answer for a few
seconds, a second connection asks the server whether it is still working on it. If so, the query goes on waiting.
"""

import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, Self

import psycopg
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from psycopg.abc import PQGen

from executions import conf
from executions.database import relay
from executions.database.channel import Closed

SILENCE_SECONDS = 5.0
_REPLY_IN_TRANSIT_SECONDS = 1.0
# A long query may itself be what makes the server slow to take a second connection.
_CHANCES_FOR_A_LONG_QUERY = 6
_WORKING = "SELECT pid FROM pg_stat_activity WHERE wait_event_type IS DISTINCT FROM 'Client'"
_SERVER_IS_FULL = re.compile("too many c|connection slots|no more connections")


def watch_all() -> None:
    """Watch every connection that this process opens to the default database."""
    default = connections["default"]
    if default.vendor == "postgresql":
        default.settings_dict["OPTIONS"] = conf.POSTGRES_OPTIONS | default.settings_dict["OPTIONS"]
        connection_created.connect(watch)
        if default.connection is not None:
            watch(default)


def watch(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """Watch this open connection."""
    driver = connection.connection
    if connection.alias == "default" and connection.vendor == "postgresql" and "wait" not in vars(driver):
        with connection.wrap_database_errors:
            _Watch(driver).allow_long_queries(connection.get_connection_params())


def second_connection(parameters: dict[str, Any]) -> closing[psycopg.Connection[Any]]:
    """For a few brief queries, so it has a plain time limit."""
    driver = psycopg.connect(**parameters)
    driver.autocommit = True
    _Watch(driver)
    return closing(driver)


class PooledConnection(psycopg.Connection[Any]):
    """For a pool, which uses its connections before Django has seen them."""

    @classmethod
    def connect(cls, conninfo: str = "", **parameters: Any) -> Self:
        driver = super().connect(conninfo, **parameters)
        _Watch(driver).allow_long_queries(parameters)
        return driver

    def wait(self, *arguments: Any, **options: Any) -> Any:
        # So the pool's own check replaces it, before a request has to fail on it.
        if self.pgconn.parameter_status(b"default_transaction_read_only") == b"on":
            self.close()
            raise psycopg.OperationalError("The database has become read-only.")
        return super().wait(*arguments, **options)


class _Watch:
    """Takes the place of a connection's `wait`, through which the driver has every exchange with the server."""

    def __init__(self, driver: psycopg.Connection[Any]) -> None:
        self._driver, self._wait = driver, driver.wait
        self._is_working: Callable[[], bool | None] = lambda: False
        vars(driver)["wait"] = self.wait

    def allow_long_queries(self, parameters: dict[str, Any]) -> None:
        self._is_working = partial(is_working, parameters, backend_of(self._driver))

    def wait(self, exchange: PQGen[Any], *arguments: Any, **options: Any) -> Any:
        try:
            return self._wait(self._with_deadline(exchange), *arguments, **options)
        except (NoAnswer, psycopg.errors.ReadOnlySqlTransaction):
            # After a failover this session may stay read-only for good. A new one finds the new primary.
            self._driver.close()
            raise

    def _with_deadline(self, exchange: PQGen[Any]) -> PQGen[Any]:
        """The driver resumes this when the socket is ready, and with nothing ready ten times a second."""
        silence = None
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    silence = None
                else:
                    silence = silence or _Silence(self._is_working)
                    silence.check()
                wanted = exchange.send(ready)
        except StopIteration as finished:
            return finished.value


def backend_of(driver: psycopg.Connection[Any]) -> int:
    """The id of the server's process. Behind a pooler, the one that the driver was told at connection is made up."""
    (pid,) = driver.execute("SELECT pg_backend_pid()", prepare=False).fetchall()[0]
    if not driver.autocommit:
        driver.commit()
    return int(pid)


class NoAnswer(psycopg.OperationalError):
    pass


class _Silence:
    """A time in which the server has sent nothing to a connection that waits for it."""

    def __init__(self, is_working: Callable[[], bool | None]) -> None:
        self._is_working = is_working
        self._began = time.monotonic()
        self._ask_at = self._began + SILENCE_SECONDS
        self._chances = 1

    def check(self) -> None:
        if time.monotonic() < self._ask_at:
            return
        if self._chances == 0:
            raise NoAnswer(f"The database did not answer for {time.monotonic() - self._began:.0f} s.")
        match self._is_working():
            case True:
                self._chances = _CHANCES_FOR_A_LONG_QUERY
            case False:
                self._chances = 0
            case None:
                self._chances -= 1
        self._ask_at = time.monotonic() + (SILENCE_SECONDS if self._chances else _REPLY_IN_TRANSIT_SECONDS)


def is_working(parameters: dict[str, Any], backend: int) -> bool | None:
    """Whether that server process is running a query, rather than waiting for its client. None if nobody says."""
    if relay.is_attached():
        try:
            return relay.ask_once("is working", backend)
        except Closed:
            return None
    return _enquiry.answer(parameters)(backend)


class _Enquiry:
    """One second connection at a time. Its answer serves all who were waiting for it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._latest: Callable[[int], bool | None] = lambda _: None

    def answer(self, parameters: dict[str, Any]) -> Callable[[int], bool | None]:
        earlier = self._latest
        with self._lock:
            if self._latest is earlier:
                try:
                    with second_connection(parameters) as second:
                        working = {pid for (pid,) in second.execute(_WORKING)}
                    self._latest = lambda backend: backend in working
                except psycopg.Error as error:
                    is_full = bool(_SERVER_IS_FULL.search(str(error)))
                    self._latest = lambda _: is_full or None
            return self._latest


_enquiry = _Enquiry()
os.register_at_fork(after_in_child=_enquiry.reset)
