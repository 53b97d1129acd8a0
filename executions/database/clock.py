"""The one clock: the database's."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from django.db import connection

from executions.database import relay

_RESYNC_SECONDS = 10
_synced_at = float("-inf")
_database_minus_monotonic: float | None = None
_shift = 0.0


def now() -> datetime:
    """PostgreSQL's time is read every few seconds and carried forward, so asking costs no round trip."""
    if time.monotonic() - _synced_at > _RESYNC_SECONDS:
        _sync()
    return estimate()


def estimate() -> datetime:
    """`now()` for a thread that must not touch the database."""
    # SQLite runs in this process, so its clock is this machine's.
    seconds = time.time() if _database_minus_monotonic is None else time.monotonic() + _database_minus_monotonic
    return datetime.fromtimestamp(seconds + _shift, UTC)


def offset(with_connection: Callable[[Callable[[], datetime]], datetime]) -> float | None:
    """PostgreSQL's time less this machine's monotonic clock, as a worker's heartbeat last found it.

    The sandbox that asks may be in a transaction, and so must not have to wait for a second connection.
    """
    if _database_minus_monotonic is None:
        with_connection(now)
    return _database_minus_monotonic


def in_sql() -> tuple[str, float]:
    """An expression for this moment in epoch seconds, and its one parameter.

    For when milliseconds matter: two processes' `now()` differ by as much as their replies were delayed.
    """
    if connection.vendor == "postgresql":
        return "(date_part('epoch', clock_timestamp()) + %s)", _shift
    return "%s", now().timestamp()


def _sync() -> None:
    global _synced_at, _database_minus_monotonic
    if connection.vendor == "postgresql" and relay.is_attached():
        # Asking through the worker would take too long to say much. The two share the monotonic clock.
        _database_minus_monotonic = relay.ask_once("clock")
    elif connection.vendor == "postgresql":
        connection.ensure_connection()
        before = time.monotonic()
        with connection.wrap_database_errors:
            (moment,) = connection.connection.execute("SELECT clock_timestamp()").fetchone()
        after = time.monotonic()
        # A slow reply says little about when the server looked at its clock.
        if _database_minus_monotonic is None or after - before < 0.1:
            _database_minus_monotonic = moment.timestamp() - (before + after) / 2
    _synced_at = time.monotonic()


def advance(seconds: float) -> None:
    """Move this process's clock, for tests."""
    global _shift
    _shift += seconds


def reset() -> None:
    global _shift
    _shift = 0.0
