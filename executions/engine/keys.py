"""Idempotency keys: taking one from an event, and the keys that guard a function's starts."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import jmespath
from django.db.models import F
from jmespath.exceptions import JMESPathError

from executions.engine import payloads, sql, store
from executions.engine.errors import Invalid, NotFound
from executions.models import Execution, FunctionVersion, IdempotencyKey

_READABLE_CHARS = 500
FUNCTION = IdempotencyKey.Kind.FUNCTION


class MissingKey(Invalid, ValueError):
    """The event has no usable key. It must neither run unguarded nor count as a duplicate of another such event."""


@dataclass(frozen=True)
class Key:
    readable: str
    digest: str


def extract(expression: str, event: Any) -> Key:
    try:
        value = jmespath.search(expression, event)
        if _lacks_a_part(value):
            raise MissingKey(f"The idempotency key {expression!r}, or a part of it, is missing, null or empty.")
        text = payloads.dump(value, canonical=True)
    except MissingKey:
        raise
    except (JMESPathError, TypeError, ValueError) as error:
        raise MissingKey(f"The idempotency key {expression!r} cannot be taken from this event: {error}") from None
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return Key((value if isinstance(value, str) else text)[:_READABLE_CHARS], digest)


def _lacks_a_part(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return not value or any(map(_lacks_a_part, value.values() if isinstance(value, dict) else value))
    return value is None or (isinstance(value, str) and not value.strip())


def take(version: FunctionVersion, key: Key, execution: Execution, now: datetime) -> IdempotencyKey | None:
    """Give the key to a new execution or, if it is taken, count a duplicate and return its row. Needs a transaction."""
    identity = {"kind": FUNCTION, "scope": version.function_id, "digest": key.digest}
    outcome: Any = {"version": execution.version, "status": execution.status}
    fresh = IdempotencyKey(
        **identity,
        key=key.readable,
        created_at=now,
        execution_id=execution.id,
        expires_after=version.idempotency_expires_after,
        outcome=outcome,
    )
    while True:
        # On PostgreSQL this waits for a concurrent start with the same key to commit or roll back.
        IdempotencyKey.objects.bulk_create([fresh], ignore_conflicts=True)
        row = IdempotencyKey.objects.select_for_update().filter(**identity).first()
        if row is None:
            continue
        if row.execution_id == execution.id:
            return None
        if row.expires_at is None or row.expires_at > now:
            IdempotencyKey.objects.filter(id=row.id).update(duplicates=F("duplicates") + 1)
            return row
        row.delete()


def follow(execution_id: UUID) -> None:
    """Start the key's expiry when its execution ends, and call it off when that is retried."""
    with suppress(NotFound), sql.atomic():
        execution = store.execution(execution_id, lock=True)
        for row in IdempotencyKey.objects.filter(kind=FUNCTION, execution_id=execution_id):
            expires_at = execution.expires_at
            if execution.ended_at and row.expires_after:
                expires_at = execution.ended_at + timedelta(seconds=row.expires_after)
            IdempotencyKey.objects.filter(id=row.id).update(
                finished_at=execution.ended_at,
                expires_at=expires_at,
                outcome={"version": execution.version, "status": execution.status},
            )
