"""Refusing a connection pooler that moves a client from one PostgreSQL session to another.

Advisory locks, prepared statements and `SET` belong to a session, so behind one they would pass to other clients.
"""

from django.core.exceptions import ImproperlyConfigured
from django.db import connection

from executions.database.connection_watch import backend_of, second_connection


def require_session_mode() -> None:
    """The default connection must be open."""
    first = connection.connection
    with connection.wrap_database_errors:
        if backend_of(first) == first.info.backend_pid:
            return  # there is no pooler
        with second_connection(connection.get_connection_params()) as second:
            for client in (first, second):
                # Some poolers, such as RDS Proxy, keep a client on one session from its first SET.
                client.execute("SET durable_admin.needs_session = on")
            # A pooler hands out either the session that was freed last, or each in turn. This order shows both.
            seen = {(client is first, backend_of(client)) for client in (first, first, second, second, first)}
    if len(seen) != 2 or len({backend for _, backend in seen}) != 2:
        raise ImproperlyConfigured(
            "The database is behind a connection pooler, such as PgBouncer, in transaction or statement mode. Durable "
            "Admin holds locks for the length of a session: set pool_mode = session for it, or connect to PostgreSQL "
            "directly."
        )
