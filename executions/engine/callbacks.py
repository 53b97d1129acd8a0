"""Answering a callback. Every door comes through here, so an approval's group, schema and stamp cannot be skipped."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from executions import limits
from executions.engine import approvals, payloads, sql, store, timers
from executions.engine.errors import CallbackClosed, ErrorObject, Forbidden, NotFound
from executions.engine.state import Change
from executions.models import AuditEntry, Callback, Operation

_ID = re.compile(r"[a-zA-Z0-9]{1,64}")


@dataclass(frozen=True)
class Answerer:
    name: str
    groups: Collection[str] = ()
    audit_entry: AuditEntry | None = None  # written with the answer


def find(callback_id: str) -> Callback:
    for callback in sql.select(Callback, "t.id = %s", [callback_id]) if _ID.fullmatch(callback_id) else ():
        return callback
    raise NotFound("There is no callback with this id.")


def succeed(callback: Callback, result: str | None, by: Answerer, comment: str = "") -> None:
    """`result` is the text that the handler gets. For an approval it is the JSON of the form's values."""
    payloads.check_size(result, limits.OPERATION_BYTES, "The callback's result")
    with _answering(callback, by, comment, approved=True) as (change, operation):
        if callback.approval:
            values = approvals.checked_values(callback.approval, result)
            result = approvals.decision(True, values, by.name, comment, change.now)
        timers.complete(change, operation, "SUCCEEDED", result)


def fail(callback: Callback, error: ErrorObject | None, by: Answerer, comment: str = "") -> None:
    """For an approval a rejection is an answer: the handler gets a decision, not an exception."""
    payloads.check_size(json.dumps(error, ensure_ascii=False), limits.OPERATION_BYTES, "The callback's error")
    comment = comment or str((error or {}).get("ErrorMessage") or "")[: limits.REASON_CHARS]
    with _answering(callback, by, comment, approved=False) as (change, operation):
        if callback.approval:
            timers.complete(
                change, operation, "SUCCEEDED", approvals.decision(False, None, by.name, comment, change.now)
            )
        else:
            timers.complete(change, operation, "FAILED", error=error or {})


def heartbeat(callback: Callback) -> None:
    with _waiting(callback) as (change, operation):
        if operation.option("heartbeat"):
            timers.beat(change, change.edit(operation))


@contextmanager
def _answering(callback: Callback, by: Answerer, comment: str, *, approved: bool) -> Iterator[tuple[Change, Operation]]:
    if callback.group and callback.group not in by.groups:
        raise Forbidden(f"Only members of the group {callback.group!r} may answer this approval.")
    with _waiting(callback) as (change, operation):
        yield change, operation
        stamp: dict[str, Any] = {
            "decided_at": change.now,
            "decided_by": by.name,
            "approved": approved,
            "comment": comment,
        }
        Callback.objects.filter(id=callback.id).update(**stamp)
        if by.audit_entry:
            change.rows.append(by.audit_entry)


@contextmanager
def _waiting(callback: Callback) -> Iterator[tuple[Change, Operation]]:
    with store.locked(callback.execution_id, "t.id = %s", callback.operation_id) as change:
        execution, operation = change.execution, change.get(callback.operation_id)
        if operation is None or operation.callback_id != callback.id:
            raise CallbackClosed("This callback is closed: a retry replaced it with a new one.")
        if operation.status in ("SUCCEEDED", "FAILED"):
            first = find(callback.id)
            raise CallbackClosed(
                f"{first.decided_by} already {'approved' if first.approved else 'rejected'} this callback."
            )
        # The scheduler may not have come round to a deadline yet; the answer is late all the same.
        if operation.finished or (operation.due_at and operation.due_at <= change.now):
            raise CallbackClosed("This callback has timed out.")
        if execution.ended or (execution.deadline <= change.now and not execution.deadline_paused):
            raise CallbackClosed("This callback is closed: its execution has ended.")
        if operation.abandoned:
            raise CallbackClosed("This callback is closed: the execution went on without it.")
        yield change, operation
