"""Triggers that refuse a new row which is in the clear, or is under an encryption key that is being retired.

A web server or an application that is already running, or has been given no encryption keys, has no other way to
find out. They exist only in an encrypted database, so no other pays for them.
"""

import time

from django.db import OperationalError, connection
from django.db.models import Model

from executions.database import sql
from executions.database.outages import is_busy
from executions.encryption import columns
from executions.models import AuditEntry, Event, IdempotencyKey, Operation, encryption
from executions.models.encryption_key import EncryptionKey
from executions.models.job import Job
from executions.models.schedule import Schedule
from executions.models.signal import Signal

# Whatever such a process writes, it adds a row to one of these in the same transaction. A callback's heartbeat has no
# event, but an operation is always written by an insert.
_GUARDED: tuple[type[Model], ...] = (Event, Operation, Signal, IdempotencyKey, Schedule, Job, AuditEntry)
_REFUSAL = (
    f"The database is encrypted, and this process has no {encryption.VARIABLE}, or its first encryption key is not "
    "one that the service uses. Give it the same list as the workers, and restart it."
)
_KEYS = EncryptionKey._meta.db_table
_INSTALLED = "SELECT 1 FROM pg_trigger WHERE tgname = %s AND tgrelid = %s::regclass"


def install_missing() -> None:
    """On SQLite, a migration that rebuilds a table drops its trigger."""
    for model in _GUARDED:
        if not sql.is_postgres():
            _execute(
                f"""CREATE TRIGGER IF NOT EXISTS {_name(model)} BEFORE INSERT ON {model._meta.db_table}
                WHEN {_is_refused(model)} BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"""
            )
        elif not _execute(_INSTALLED, [_name(model), model._meta.db_table]):
            _replace(model)


def renew() -> None:
    """Call it when the other encryption keys have stopped being active. It outlasts any write that began before."""
    for model in _GUARDED if sql.is_postgres() else ():
        while True:
            try:
                with sql.atomic():
                    _execute("SET LOCAL lock_timeout = '500ms'")  # other writers queue behind this one
                    _replace(model)
                break
            except OperationalError as error:
                if not is_busy(error):
                    raise
                time.sleep(2)


def _replace(model: type[Model]) -> None:
    _execute(
        f"""CREATE OR REPLACE FUNCTION {_name(model)}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF {_is_refused(model)} THEN RAISE check_violation USING MESSAGE = '{_REFUSAL}'; END IF;
            RETURN NEW;
        END $$"""
    )
    # The function is not even called for a row under the usual encryption key.
    _execute(
        f"""CREATE OR REPLACE TRIGGER {_name(model)} BEFORE INSERT ON {model._meta.db_table} FOR EACH ROW
        WHEN ({_sample(model)} NOT LIKE '{columns.first_prefix()}%') EXECUTE FUNCTION {_name(model)}()"""
    )


def _name(model: type[Model]) -> str:
    return f"durable_encrypted_{model._meta.model_name}"


def _sample(model: type[Model]) -> str:
    """One process writes the whole of a new row, so any one of its encrypted values stands for all."""
    fields = [field for field in columns.protected(model) if isinstance(field, columns.ENCRYPTED_FIELDS)]
    values = [f"NULLIF({columns.holding_data(field, f'NEW.{field.column}')}, '')" for field in fields]
    return f"COALESCE({', '.join(values)}, NULL)"


def _is_refused(model: type[Model]) -> str:
    beginning = f"SUBSTR({_sample(model)}, 1, {len(columns.first_prefix())})"
    active = f"SELECT '{encryption.ENCRYPTED}' || id FROM {_KEYS} WHERE state = '{EncryptionKey.State.ACTIVE}'"
    return f"{beginning} NOT IN ({active}) AND EXISTS ({active})"


def _execute(statement: str, parameters: list[str] | None = None) -> bool:
    """Whether it gave a row."""
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return bool(cursor.description and cursor.fetchone())
