"""Which encryption keys a database needs: checking a process's list, adding its first, and retiring the others."""

import os
import socket
from collections.abc import Callable
from dataclasses import dataclass

import psutil
from django.core.exceptions import ImproperlyConfigured
from django.db import ProgrammingError, transaction

from executions.database import clock
from executions.encryption import conversion, guards
from executions.models import Execution, LogLine, Process, encryption
from executions.models.encryption import VARIABLE
from executions.models.encryption_key import EncryptionKey
from executions.models.step_limit import LimitQueue, Turn

State = EncryptionKey.State
_LIVE = "(ended_at IS NULL OR token IS NOT NULL)"


@dataclass(frozen=True)
class Holder:
    """A live worker or scheduler."""

    name: str
    key_ids: list[str]  # the first encrypts


def holders() -> list[Holder]:
    rows = Process.objects.live(clock.now()).order_by("role", "host", "pid")
    return [
        Holder(f"{role} {host}:{pid}", key_ids.split(",") if key_ids else [])
        for role, host, pid, key_ids in rows.values_list("role", "host", "pid", "encryption_keys")
        if host != socket.gethostname() or psutil.pid_exists(pid)
    ]


def check() -> None:
    """This process must be able to read every row, and must not bring back an encryption key that was retired."""
    own = list(encryption.keys())
    for row in EncryptionKey.objects.order_by("added_at"):
        if row.state != State.RETIRED and row.id not in own:
            raise encryption.missing(row.id)
        if row.state != State.ACTIVE and row.id in own[:1]:
            raise ImproperlyConfigured(
                f"The first encryption key in {VARIABLE}, {row.id}, has been replaced and may encrypt nothing more. "
                "Put the one that replaced it first."
            )


def join() -> None:
    """Let this process encrypt with its first encryption key. The caller keeps other start-ups out."""
    check()
    try:
        if not EncryptionKey.objects.exists():
            _turn_on()
        elif not EncryptionKey.objects.filter(id=encryption.first_id()).exists():
            _require_of_holders(
                lambda key_ids: encryption.first_id() in key_ids,
                f"could not read what the encryption key {encryption.first_id()} encrypts. First give it to every "
                f"process at the end of {VARIABLE}, and only then move it to the front.",
            )
            _add_first(encryption.hashing_secret())
        guards.install_missing()
    except ProgrammingError as error:
        raise ImproperlyConfigured(
            f"{VARIABLE} needs a database role that may add triggers to the tables: {error}"
        ) from None


def _turn_on() -> None:
    _require_of_holders(
        lambda key_ids: encryption.first_id() in key_ids,
        f"could not read encrypted data. To turn encryption on, stop every worker and scheduler that runs without "
        f"{VARIABLE}, and then start them with it.",
    )
    try:
        with transaction.atomic():
            encryption.forget()
            row = _add_first(os.urandom(32))
            guards.install_missing()
            # These digests are counted or compared as they are stored, so two forms of one must never be in use.
            live = f"execution_id IN (SELECT id FROM {Execution._meta.db_table} WHERE {_LIVE})"
            for table in (
                conversion.Table(Execution, ["concurrency_digest"], _LIVE),
                conversion.Table(LogLine, ["replay_key"], live),
                conversion.Table(LimitQueue),
                conversion.Table(Turn),
            ):
                sum(table.convert())
            if not any(table.exists() for table in conversion.every_table()):
                EncryptionKey.objects.update(converted_at=row.added_at)
    except BaseException:
        encryption.forget()  # the hashing secret was never committed
        raise


def _add_first(secret: bytes) -> EncryptionKey:
    key_id = encryption.first_id()
    return EncryptionKey.objects.create(id=key_id, wrapped_secret=encryption.seal(secret, key_id), added_at=clock.now())


def _require_of_holders(fits: Callable[[list[str]], bool], otherwise: str) -> None:
    if names := [holder.name for holder in holders() if not fits(holder.key_ids)]:
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        raise ImproperlyConfigured(f"The running {', '.join(names[:3])}{more} {otherwise}")


def begin_retiring() -> list[str]:
    """From now on, nothing is written under any encryption key but the first. Returns the ids of the others."""
    first = encryption.first_id()
    _require_of_holders(
        lambda key_ids: key_ids[:1] == [first],
        f"would go on using another encryption key than {first}. Restart every process with that one first in "
        f"{VARIABLE}, and run this again.",
    )
    with transaction.atomic():
        list(EncryptionKey.objects.select_for_update().order_by("id"))
        check()  # another run, with the list in another order, may have begun to retire this one
        EncryptionKey.objects.filter(state=State.ACTIVE).exclude(id=first).update(state=State.RETIRING)
        retiring = list(EncryptionKey.objects.filter(state=State.RETIRING).values_list("id", flat=True))
    guards.renew()
    return retiring


def finish_retiring(key_ids: list[str]) -> bool:
    """False if a row is still to be converted."""
    if any(table.exists() for table in conversion.every_table()):
        return False
    with transaction.atomic():
        EncryptionKey.objects.filter(id__in=key_ids).update(state=State.RETIRED, wrapped_secret="")
        EncryptionKey.objects.filter(id=encryption.first_id()).update(converted_at=clock.now())
    return True


def needed() -> list[str]:
    return list(EncryptionKey.objects.exclude(state=State.RETIRED).order_by("added_at").values_list("id", flat=True))
