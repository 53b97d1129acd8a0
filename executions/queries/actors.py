"""Who stopped, cancelled, paused or retried an execution, from its audit trail."""

from executions.models import AuditEntry, Execution

_MOST_ENTRIES = 20


def behind(execution: Execution, action: str) -> AuditEntry | None:
    """The stop, cancel or pause in force. A later kill is audited as a stop too, so it is the first of the latest."""
    # A cancelled execution can be paused while it is undone, and its undos can be retried.
    among = ["cancel", "retry"] if action == "cancel" else ["stop", "pause", "resume", "retry"]
    entries = AuditEntry.objects.filter(execution_id=execution.id, action__in=among)
    found = None
    for entry in entries.order_by("-id")[:_MOST_ENTRIES]:
        if action == "cancel" and (entry.details or {}).get("only_undos"):
            continue
        if entry.action != action:
            break
        found = entry
    return found


def last_retry(execution: Execution) -> AuditEntry | None:
    return AuditEntry.objects.filter(execution_id=execution.id, action="retry").order_by("-id").first()
