"""Reading the audit trail."""

from uuid import UUID

from django.db.models import QuerySet

from executions.auth.principal import Permission, Principal
from executions.models import AuditEntry


def entries(
    who: Principal, *, function: str = "", actor: str = "", action: str = "", execution_id: UUID | None = None
) -> QuerySet[AuditEntry]:
    """Newest first. Whoever may see an execution may see what was done to it; the whole trail is for admins."""
    who.require(Permission.VIEW if execution_id else Permission.ADMINISTER)
    wanted = {"function": function.strip(), "actor": actor.strip(), "action": action.strip().lower()}
    rows = who.scope(AuditEntry.objects.order_by("-id"))
    if not all(text.isprintable() for text in wanted.values()):
        return rows.none()
    rows = rows.filter(**{name: text for name, text in wanted.items() if text})
    return rows.filter(execution_id=execution_id) if execution_id else rows


def reason(who: Principal, entry: AuditEntry) -> str:
    """A stop's reason is also the execution's error, and a rejection's comment is also its callback's."""
    return entry.reason if who.sees_data else ""
