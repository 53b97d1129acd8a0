"""Making sure, before a command runs, that the database is ready and belongs with this secret key."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.utils.crypto import salted_hmac

from executions.engine import sql
from executions.models import Installation
from executions.server import options

_MIGRATION_LOCK = 0x64757261  # any number that other users of advisory locks are unlikely to pick


def prepare(*, migrate: bool = False, check_key: bool = True) -> None:
    """An empty database is always set up. One with older tables is migrated only if `migrate`."""
    options.check()
    try:
        connection.ensure_connection()
    except OperationalError as error:
        raise ImproperlyConfigured(f"Cannot reach the database: {error}") from None
    with _alone():
        if connection.vendor == "sqlite":
            _prepare_sqlite()
        executor = MigrationExecutor(connection)
        ours = [node for node in executor.loader.graph.leaf_nodes() if migrate or node[0] == "executions"]
        if executor.migration_plan(ours):
            if not migrate and executor.loader.applied_migrations:
                raise ImproperlyConfigured("The database needs migrating: run the `migrate` command.")
            call_command("migrate", interactive=False, verbosity=0)
        if check_key:
            _check_key()


@contextmanager
def _alone() -> Iterator[None]:
    if sql.is_postgres():
        sql.run("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        try:
            yield
        finally:
            sql.run("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])
    else:
        with open(f"{connection.settings_dict['NAME']}.lock", "w", opener=partial(os.open, mode=0o600)) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def _prepare_sqlite() -> None:
    if str(connection.settings_dict["OPTIONS"].get("transaction_mode")).upper() != "IMMEDIATE":
        raise ImproperlyConfigured('On SQLite, the database\'s OPTIONS need "transaction_mode": "IMMEDIATE".')
    if sqlite3.sqlite_version_info < (3, 35):
        raise ImproperlyConfigured(f"SQLite 3.35 or later is needed; this Python has {sqlite3.sqlite_version}.")
    sql.run("PRAGMA journal_mode=WAL")


def _check_key() -> None:
    fingerprint = salted_hmac("executions.installation", "fingerprint", algorithm="sha256").hexdigest()
    row, _ = Installation.objects.get_or_create(id=1, defaults={"key_fingerprint": fingerprint})
    if row.key_fingerprint != fingerprint:
        raise ImproperlyConfigured(
            "The secret key is not the one that this database was set up with, so sign-ins and API keys would not "
            "work. Set DURABLE_SECRET_KEY to the original: every machine needs the same one. If it was generated, it "
            "is in the file secret_key in the first machine's data folder."
        )
