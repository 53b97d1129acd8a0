"""All about the selected operation."""

from typing import Any

from django.urls import reverse

from executions.auth import lookup
from executions.auth.principal import Principal
from executions.engine import clock
from executions.models import Execution, Operation
from executions.queries import attempts
from executions.views.execution import payload, status_label

_ATTEMPTS, _LOG_LINES = 20, 50
_OUTCOMES = status_label.FINISHED | {"INTERRUPTED": status_label.INTERRUPTED}


def context(who: Principal, execution: Execution, lineage: list[Operation]) -> dict[str, Any]:
    *ancestors, operation = lineage
    status, live = status_label.of(execution, operation), operation.open and not execution.ended
    found: dict[str, Any] = {
        "operation": operation,
        "ancestors": ancestors,
        "kind": status_label.kind(operation),
        "status": status,
        "took": (operation.ended_at or clock.now()) - operation.started_at if live or operation.finished else None,
        "live": live,
        "wakeable": live and (operation.type == "WAIT" or operation.status == "PENDING"),
        "rerunnable": execution.ended and not operation.discarded,
        "callback": _callback(execution, operation),
        "child": lookup.executions(who).filter(id=operation.child_id).first() if operation.child_id else None,
    }
    if operation.type == "STEP":
        tried = attempts.of_steps(execution, [operation], errors=True)[operation.id]
        unreported = status_label.RUNNING if status is status_label.RUNNING else status_label.INTERRUPTED
        found["attempts"] = [(row, _OUTCOMES.get(row.outcome, unreported)) for row in tried[: -_ATTEMPTS - 1 : -1]]
        found["earlier_attempts"] = len(tried) > _ATTEMPTS
    return found | _data(execution, operation) if who.sees_data else found


def _callback(execution: Execution, operation: Operation) -> Any:
    if operation.is_wait_for_callback:
        parts = execution.operations.filter(parent_id=operation.id, type="CALLBACK", discarded=False)
        return execution.callbacks.filter(id__in=parts.values("callback_id")).first()
    return execution.callbacks.filter(id=operation.callback_id).first() if operation.callback_id else None


def _data(execution: Execution, operation: Operation) -> dict[str, Any]:
    lines = list(execution.logs.filter(operation_id=operation.id).order_by("-id")[: _LOG_LINES + 1])
    found: dict[str, Any] = {"logs": lines[:_LOG_LINES][::-1], "earlier_logs": len(lines) > _LOG_LINES}
    # The result of a context that is rebuilt by replay is a summary for the SDK, which the handler never sees.
    if (
        operation.result is not None
        and (operation.finished or operation.type == "STEP")
        and not operation.replay_children
    ):
        url = reverse("durable:operation_result", args=[execution.id, operation.id])
        found["result"] = payload.of_value(operation.result_value, url)
    if operation.type == "CHAINED_INVOKE":
        starts = execution.events.filter(operation_id=operation.id, payload__isnull=False, type="ChainedInvokeStarted")
        if event := payload.beginnings(starts).order_by("-number").first():
            url = reverse("durable:event_payload", args=[execution.id, event.number])
            found["input"] = payload.of_beginning(event.beginning, url)
    return found
