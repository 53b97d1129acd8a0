"""Changing an execution's priority, for its page and for the admin API."""

from uuid import UUID

from executions.auth import audit, lookup
from executions.auth.principal import Permission, Principal
from executions.database import sql
from executions.engine.descendants import Reach
from executions.engine.flow import priorities
from executions.formats import payloads
from executions.models import Execution
from executions.services.previews import Preview


def set_priority(who: Principal, execution_id: UUID | str, priority: int, reason: str = "") -> Execution:
    found, reason = lookup.execution(who, execution_id, Permission.OPERATE).id, payloads.reason(reason)
    reach = Reach(
        who.covers,
        lambda action, child: [audit.entry(who, action, child, reason=reason, to=priority, through=str(found))],
    )
    with sql.atomic():
        execution, former = priorities.change(found, priority, reach)
        audit.record(who, "set_priority", execution, reason=reason, **{"from": former, "to": priority})
    return execution


def preview(execution: Execution) -> Preview:
    return Preview([("priority", execution.priority)], obstacle="It has already ended." if execution.ended else "")
