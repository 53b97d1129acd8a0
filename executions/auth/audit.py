"""The audit trail. An entry is written in the transaction of the action that it records."""

from typing import Any

from executions.auth.principal import Principal
from executions.database import clock
from executions.database.rows import build
from executions.models import AuditEntry, Execution


def entry(
    who: Principal,
    action: str,
    execution: Execution | None = None,
    *,
    function: str = "",
    reason: str = "",
    **details: Any,
) -> AuditEntry:
    """`details` are options, ids and counts: never a payload."""
    values = {
        "at": clock.now(),
        "actor": who.name,
        "access_key_id": who.access_key_id,
        "action": action,
        "function": execution.function if execution else function,
        "execution_id": execution.id if execution else None,
        "reason": reason,
        "details": details or None,
    }
    return build(AuditEntry, values)


def record(who: Principal, action: str, execution: Execution | None = None, **more: Any) -> None:
    entry(who, action, execution, **more).save()
