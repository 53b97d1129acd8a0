"""What counts as a database outage, and how a loop goes on through one."""

import logging
import select
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from django.db import Error, InterfaceError, InternalError, OperationalError, connection, connections

from executions.database.relay import Relayed

logger = logging.getLogger(__name__)
# The database's trouble and not the request's: the same call can succeed later.
# PostgreSQL's refusal to write while it is read-only is an InternalError.
OUTAGE = (OperationalError, InterfaceError, InternalError)
_COMPLAIN_EVERY_SECONDS = 30
_complained_at: dict[str, float] = {}


def is_busy(error: Exception) -> bool:
    """Whether the database only gave up waiting for another transaction."""
    cause = error.__cause__
    return isinstance(cause, psycopg.errors.LockNotAvailable) or getattr(cause, "sqlite_errorname", "").startswith(
        "SQLITE_BUSY"
    )


def drop_connection() -> None:
    with suppress(Error):
        connection.close()


@contextmanager
def reconnecting() -> Iterator[None]:
    """Around a call from a user's program, where no request cycle replaces a connection that was lost.

    The call is never repeated, since one whose reply was lost may have committed.
    """
    if connection.in_atomic_block or (connection.connection is not None and not connection.autocommit):
        yield  # a new connection would silently leave the caller's transaction behind
        return
    if _is_lost():
        drop_connection()
    try:
        yield
    except OUTAGE as error:
        if isinstance(error.__cause__, psycopg.errors.ReadOnlySqlTransaction) or _is_lost():
            drop_connection()
        raise


def _is_lost() -> bool:
    driver = connection.connection
    if driver is None or connection.vendor != "postgresql":
        return False
    if driver.closed:
        return True
    # A server that ends a session says so, so a quiet socket saves the round trip.
    socket = select.poll()
    socket.register(driver.fileno(), select.POLLIN)
    return bool(socket.poll(0)) and not connection.is_usable()


def require_writable() -> None:
    """A read-only database is an outage. The session is ended, so that the next one looks for the primary."""
    if isinstance(database := connections["default"], Relayed):
        database.ask("require writable")
    elif connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SHOW transaction_read_only")
            read_only = cursor.fetchone() == ("on",)
        if read_only:
            connection.connection.close()
            raise OperationalError("The database is read-only.")


@contextmanager
def log_and_continue(what: str) -> Iterator[None]:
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
