"""Answering a callback. Every interface comes here, so none can skip an approval's group, schema or stamp."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass

from executions import limits
from executions.database import sql
from executions.engine import approvals, store, timers
from executions.engine.state import Change
from executions.errors import CallbackClosed, ErrorObject, Forbidden, Invalid, NotFound
from executions.formats import payloads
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
    raise no_such_callback()


def no_such_callback() -> NotFound:
    """Also for one that the caller may not see, so that the two cannot be told apart."""
    return NotFound("There is no callback with this id, or it is meant for someone else.")


def require_member(callback: Callback, groups: Collection[str]) -> None:
    if callback.group and callback.group not in groups:
        raise Forbidden(f"Only members of the group {callback.group!r} may answer this approval.")


def already_decided(callback: Callback) -> CallbackClosed:
    verb = "approved" if callback.approved else "rejected"
    return CallbackClosed(f"{callback.decided_by} already {verb} this callback.")


def succeed(callback: Callback, result: str | None, by: Answerer, comment: str = "") -> None:
    """`result` is the text that the handler gets. For an approval it is the JSON of the form's values."""
    payloads.check_size(result, limits.OPERATION_BYTES, "The callback's result")
    _answer(callback, by, comment, approved=True, result=result)


def fail(callback: Callback, error: ErrorObject | None, by: Answerer, comment: str = "") -> None:
    """For an approval a rejection is an answer: the handler gets a decision, not an exception."""
    payloads.check_size(json.dumps(error, ensure_ascii=False), limits.OPERATION_BYTES, "The callback's error")
    comment = comment or str((error or {}).get("ErrorMessage") or "")[: limits.REASON_CHARS]
    _answer(callback, by, comment, approved=False, error=error or {})


def heartbeat(callback: Callback) -> None:
    def decide(change: Change) -> None:
        operation = _waiting(change, callback)
        if operation.option("heartbeat"):
            timers.beat(change, change.edit(operation))

    store.update(callback.execution_id, decide, "t.id = %s", callback.operation_id)


def _answer(
    callback: Callback,
    by: Answerer,
    comment: str,
    *,
    approved: bool,
    result: str | None = None,
    error: ErrorObject | None = None,
) -> None:
    require_member(callback, by.groups)
    values, fault = None, None
    if callback.approval and approved:
        try:
            values = approvals.checked_values(callback.approval, result)
        except Invalid as refusal:
            fault = refusal

    def decide(change: Change) -> None:
        # That it is closed is said first: a fault in the answer would no longer matter.
        operation = _waiting(change, callback)
        if fault:
            raise fault
        if callback.approval:
            decision = approvals.decision(approved, values, by.name, comment, change.now)
            timers.complete(change, operation, "SUCCEEDED", decision)
        else:
            timers.complete(change, operation, "SUCCEEDED" if approved else "FAILED", result, error)
        stamp = {"decided_at": change.now, "decided_by": by.name, "approved": approved, "comment": comment}
        change.callback_fields[operation.id] = stamp
        if by.audit_entry:
            change.rows.append(by.audit_entry)

    store.update(callback.execution_id, decide, "t.id = %s", callback.operation_id)


def _waiting(change: Change, callback: Callback) -> Operation:
    execution, operation = change.execution, change.get(callback.operation_id)
    if operation is None or operation.callback_id != callback.id:
        raise CallbackClosed("This callback is closed: a retry replaced it with a new one.")
    if operation.status in ("SUCCEEDED", "FAILED"):
        raise already_decided(find(callback.id))
    # The scheduler may not have come round to a deadline yet; the answer is late all the same.
    if operation.finished or (operation.due_at and operation.due_at <= change.now):
        raise CallbackClosed("This callback has timed out.")
    if execution.ended or (execution.deadline <= change.now and not execution.deadline_paused):
        raise CallbackClosed("This callback is closed: its execution has ended.")
    if execution.undoing:
        raise CallbackClosed("This callback is closed: its execution is being cancelled or undone.")
    if operation.abandoned:
        raise CallbackClosed("This callback is closed: the execution went on without it.")
    return operation
