"""What counts as a database outage, and how a loop goes on through one."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from django.db import Error, InterfaceError, InternalError, OperationalError, connection

logger = logging.getLogger(__name__)
# The database's trouble and not the request's: the same call can succeed later.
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
