"""Who stopped, paused or retried an execution, from its audit trail."""

from executions.models import AuditEntry, Execution

_MOST_ENTRIES = 20


def behind(execution: Execution, action: str) -> AuditEntry | None:
    """The stop or pause that is in force. A later kill is audited as a stop too, so it is the first of the latest."""
    entries = AuditEntry.objects.filter(execution_id=execution.id, action__in=["stop", "pause", "resume", "retry"])
    found = None
    for entry in entries.order_by("-id")[:_MOST_ENTRIES]:
        if entry.action != action:
            break
        found = entry
    return found


def last_retry(execution: Execution) -> AuditEntry | None:
    return AuditEntry.objects.filter(execution_id=execution.id, action="retry").order_by("-id").first()
