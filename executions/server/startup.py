"""Making sure, before a command runs, that the database is ready and that this process has its keys."""

import fcntl
import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.utils.crypto import salted_hmac

from executions.database import connection_watch, poolers, sql
from executions.database.outages import OUTAGE
from executions.encryption import keyring
from executions.models import Execution, Installation, encryption
from executions.server import checks

logger = logging.getLogger(__name__)
_MIGRATION_LOCK = 0x64757261  # any number that other users of advisory locks are unlikely to pick
_LOCK_HOLDERS = """SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objid::bigint = %s
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


def prepare(*, migrate: bool = False, check_key: bool = True) -> None:
    """An empty database is always set up. One with older tables is migrated only if `migrate`."""
    checks.require(checks.ENGINE)
    connection_watch.watch_all()
    try:
        connection.ensure_connection()
    except OperationalError as error:
        raise ImproperlyConfigured(f"Cannot reach the database: {error}") from None
    if sql.is_postgres():
        poolers.require_session_mode()
    else:
        with _alone():
            _prepare_sqlite()
    if _needs_migrating(migrate):
        with _alone():
            _migrate(migrate)
    if check_key:
        _check_key()
        _check_encryption()


def _needs_migrating(every_app: bool) -> bool:
    executor = MigrationExecutor(connection)
    targets = [node for node in executor.loader.graph.leaf_nodes() if every_app or node[0] == "executions"]
    return bool(executor.migration_plan(targets))


def _migrate(even_if_in_use: bool) -> None:
    if not _needs_migrating(even_if_in_use):
        return  # the process that held the lock has done it
    if not even_if_in_use and MigrationRecorder(connection).applied_migrations():
        raise ImproperlyConfigured("The database needs migrating: run the `migrate` command.")
    call_command("migrate", interactive=False, verbosity=0)


@contextmanager
def _alone() -> Iterator[None]:
    if sql.is_postgres():
        if sql.run("SELECT pg_try_advisory_lock(%s)", [_MIGRATION_LOCK]) == [(False,)]:
            holders = ", ".join(str(pid) for (pid,) in sql.run(_LOCK_HOLDERS, [_MIGRATION_LOCK]))
            logger.warning("Waiting for PostgreSQL session %s, which holds the lock for migrating.", holders)
            sql.run("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        try:
            yield
        finally:
            with suppress(*OUTAGE):  # a lost connection has released it
                sql.run("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])
    else:
        with open(f"{connection.settings_dict['NAME']}.lock", "w", opener=partial(os.open, mode=0o600)) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def _prepare_sqlite() -> None:
    if sqlite3.sqlite_version_info < (3, 35):
        raise ImproperlyConfigured(f"SQLite 3.35 or later is needed; this Python has {sqlite3.sqlite_version}.")
    sql.run("PRAGMA journal_mode=WAL")


def _check_encryption() -> None:
    if not encryption.keys():
        keyring.check()
        return
    with _alone():
        keyring.join()


def encrypt_if_new() -> None:
    """After `migrate`, so that an application can start executions, or run its tests, before any worker has run."""
    if not encryption.keys() or _needs_migrating(every_app=False):
        return
    if not (keyring.needed() or keyring.holders() or Execution.objects.exists()):
        keyring.join()


def _check_key() -> None:
    fingerprint = salted_hmac("executions.installation", "fingerprint", algorithm="sha256").hexdigest()
    row, _ = Installation.objects.get_or_create(id=1, defaults={"key_fingerprint": fingerprint})
    if row.key_fingerprint != fingerprint:
        raise ImproperlyConfigured(
            "The secret key is not the one that this database was set up with, so sign-ins and API keys would not "
            "work. Set DURABLE_SECRET_KEY to the original: every machine needs the same one. If it was generated, it "
            "is in the file secret_key in the first machine's data folder."
        )
