"""Reading the audit trail."""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import Q, QuerySet

from executions.auth.principal import Permission, Principal
from executions.database import clock
from executions.models import AuditEntry, Callback, Execution, Operation

# The details that hold an operation's id, or a list of them.
OPERATION_DETAILS = ("operation", "operations", "from_operation", "recorded_by_hand")


def entries(
    who: Principal,
    *,
    function: str = "",
    actor: str = "",
    action: str = "",
    execution_id: UUID | None = None,
    partial: bool = False,
) -> QuerySet[AuditEntry]:
    """Newest first. Whoever may see an execution may see what was done to it; the whole trail is for admins.

    `actor` may be an access key id. With `partial`, a filter matches any part of its column, in any letter case.
    """
    who.require(Permission.VIEW if execution_id else Permission.ADMINISTER)
    function, actor, action = function.strip(), actor.strip(), "_".join(action.lower().split())
    rows = who.scope(AuditEntry.objects.order_by("-id"))
    if not (function + actor + action).isprintable():
        return rows.none()
    match = "icontains" if partial else "exact"
    for column, text in (("function", function), ("action", action)):
        if text:
            rows = rows.filter(**{f"{column}__{match}": text})
    if actor:
        rows = rows.filter(Q(**{f"actor__{match}": actor}) | Q(access_key_id=actor.upper()))
    return rows.filter(execution_id=execution_id) if execution_id else rows


def reason(who: Principal, entry: AuditEntry) -> str:
    """A stop's reason is also the execution's error, and a rejection's comment is also its callback's."""
    return entry.reason if who.sees_data else ""


def operation_ids(detail: str | list[str] | None) -> list[str]:
    return [detail] if isinstance(detail, str) else detail or []


def operation_names(listed: Iterable[AuditEntry]) -> dict[tuple[UUID | None, str], str]:
    """The names of the operations that these entries mention, by execution id and operation id.

    A name can hold a customer's data and an entry outlives its execution, so names are looked up and never stored.
    """
    mentioned = {
        (entry.execution_id, operation_id)
        for entry in listed
        for detail in OPERATION_DETAILS
        for operation_id in operation_ids((entry.details or {}).get(detail))
    }
    if not mentioned:
        return {}
    execution_ids, ids = map(set, zip(*mentioned, strict=True))
    retained = Execution.objects.retained(clock.now()).filter(id__in=execution_ids).values("id")
    operations = Operation.objects.filter(execution__in=retained, id__in=ids).defer("result", "error")
    names: dict[tuple[UUID | None, str], str] = {(row.execution_id, row.id): _name(row) for row in operations}
    # Inside `wait_for_callback`, the name that the handler gave is on the callback's row and not on its operation.
    callbacks = Callback.objects.filter(execution__in=retained, operation_id__in=ids).exclude(name="")
    return names | {(row.execution_id, row.operation_id): row.name for row in callbacks.defer("approval", "comment")}


def _name(operation: Operation) -> str:
    """An unnamed invoke's label is the function that it invokes, to which the reader may have no access."""
    return (operation.name or "unnamed invoke") if operation.type == "CHAINED_INVOKE" else operation.label
