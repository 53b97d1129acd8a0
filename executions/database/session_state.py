"""Telling whether a connection can be closed and opened again without its user noticing.

It cannot while it has a transaction or a cursor open, nor once it may have anything in its session: a setting, a lock,
a temporary table or a sequence's last value. In any doubt, the answer is no.
"""

import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any
from weakref import WeakSet

from django.db import Error
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

_ORDINARY = re.compile(r"[\s(]*(SELECT|INSERT|UPDATE|DELETE|WITH|BEGIN|SAVEPOINT|RELEASE|ROLLBACK|SET\s+LOCAL)\b", re.I)
# A second statement, or SELECT INTO a new table.
_MAY_LEAVE_STATE = re.compile(r";\s*\S|\bINTO\s+(LOCAL\s+|GLOBAL\s+)?(PG_)?TEMP", re.I)
# The ORM quotes its tables, and never asks afterwards for the id that an insert used.
_OWN_INSERT = re.compile(r'\bINTO\s+[^"\s]', re.I)
_CALLED = re.compile(r'(?<!\w)(\w+)"?\s*\(')
_HARMLESS = {"random", "clock_timestamp", "gen_random_uuid", "pg_sleep", "pg_notify", "pg_advisory_xact_lock"}
# Only a volatile function has side effects. Users' stable ones are not held to that.
_ANY_WITH_EFFECTS = """SELECT 1 FROM pg_proc WHERE lower(proname) = ANY(%s)
    AND (provolatile = 'v' OR provolatile = 's' AND pronamespace <> 'pg_catalog'::regnamespace) LIMIT 1"""
_PLAIN_CURSOR_USE = {"fetchone", "fetchmany", "fetchall", "rowcount", "lastrowid", "description", "mogrify", "_query"}
# Code that has the driver's connection in hand only while it is on the stack, and that reconnects when it must.
_DATABASE_CODE = ("django.db.", "executions.database.")
_ONLY_READS_THE_ADDRESS = ("sentry_sdk.",)


class Use:
    """What has been done with one open connection. Its thread passes through `entering` each time it reaches for it."""

    def __init__(self, wrapper: BaseDatabaseWrapper, entering: Callable[[], AbstractContextManager[Any]]) -> None:
        self.wrapper, self.entering = wrapper, entering
        self.has_state = wrapper.vendor not in ("postgresql", "sqlite")
        self.was_closed_unused = False
        self.cursors: WeakSet[Any] = WeakSet()
        self._called: set[str] = set()
        vars(wrapper)["durable_use"] = self

    def end(self) -> None:
        vars(self.wrapper).pop("durable_use", None)

    def note(self, statement: Any) -> None:
        self.has_state = self.has_state or not _is_ordinary(statement)
        if not self.has_state:
            self._called.update(_CALLED.findall(statement.lower()))

    @property
    def is_open(self) -> bool:
        return vars(self.wrapper)["connection"] is not None

    @property
    def is_held(self) -> bool:
        """As far as is known without asking the server."""
        if not self.is_open:
            return False
        return self.has_state or bool(self.cursors) or self.wrapper.in_atomic_block or not self.wrapper.autocommit

    def can_be_replaced(self) -> bool:
        """The connection's thread must be outside database code, and be kept from entering it."""
        driver = vars(self.wrapper)["connection"]
        if driver is None or self.is_held:
            return driver is None
        if self.wrapper.vendor == "sqlite":
            return not driver.in_transaction and not self.wrapper.is_in_memory_db()  # type: ignore[attr-defined]
        if driver.closed or driver.info.transaction_status:
            return bool(driver.closed)
        if called := self._called - _HARMLESS:
            try:
                with self.wrapper.wrap_database_errors:
                    self.has_state = bool(driver.execute(_ANY_WITH_EFFECTS, [list(called)]).fetchall())
            except Error:
                return False
            self._called.clear()
        return not self.has_state


def _is_ordinary(statement: Any) -> bool:
    if not isinstance(statement, str) or not _ORDINARY.match(statement) or _MAY_LEAVE_STATE.search(statement):
        return False
    return not _OWN_INSERT.search(statement) or "returning" in statement.lower()


def is_using_connection(frame: FrameType) -> bool:
    return _is_from(frame, _DATABASE_CODE)


def _is_from(frame: FrameType, packages: tuple[str, ...]) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(packages)


class _Driver:
    """Takes the place of a wrapper's `connection` attribute, through which every use of the connection begins."""

    def __get__(self, wrapper: Any, owner: Any = None) -> Any:
        if wrapper is None:
            return self
        held = vars(wrapper)
        if (use := held.get("durable_use")) is None:
            return held["connection"]
        with use.entering():
            if not _is_from(sys._getframe(1), _DATABASE_CODE + _ONLY_READS_THE_ADDRESS):
                if use.was_closed_unused:
                    wrapper.ensure_connection()  # it was open when this code last looked
                held.get("durable_use", use).has_state = True  # nothing says what is done with the driver itself
            return held["connection"]

    def __set__(self, wrapper: Any, driver: Any) -> None:
        vars(wrapper)["connection"] = driver


def observe() -> None:
    """From now on, in this process, tell each `Use` what its connection is used for."""
    if "connection" in vars(BaseDatabaseWrapper):
        return
    BaseDatabaseWrapper.connection = _Driver()
    wrapper: Any = CursorWrapper
    create, attribute, callproc = wrapper.__init__, wrapper.__getattr__, wrapper.callproc
    execute = wrapper._execute_with_wrappers

    def created(self: Any, cursor: Any, db: Any) -> None:
        create(self, cursor, db)
        if (use := vars(db).get("durable_use")) and not use.has_state:
            use.cursors.add(cursor)

    def executed(self: Any, sql: Any, params: Any, many: bool, executor: Callable[..., Any]) -> Any:
        if not (use := vars(self.db).get("durable_use")):
            return execute(self, sql, params, many, executor)

        def as_sent(statement: Any, *arguments: Any) -> Any:  # after the user's own wrappers, which may add to it
            use.note(statement)
            return executor(statement, *arguments)

        return execute(self, sql, params, many, as_sent)

    def closed(self: Any) -> None:
        self.cursor.close()
        if use := vars(self.db).get("durable_use"):
            use.cursors.discard(self.cursor)

    def unusual(self: Any) -> None:
        if use := vars(self.db).get("durable_use"):
            use.has_state = True

    def looked_up(self: Any, name: str) -> Any:
        if name not in _PLAIN_CURSOR_USE:
            unusual(self)
        return attribute(self, name)

    def called(self: Any, *arguments: Any, **options: Any) -> Any:
        unusual(self)
        return callproc(self, *arguments, **options)

    wrapper.__init__, wrapper._execute_with_wrappers, wrapper.close = created, executed, closed
    wrapper.__getattr__, wrapper.callproc = looked_up, called
