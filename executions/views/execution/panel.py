"""All about the selected operation."""

from typing import Any

from django.urls import reverse

from executions.auth import lookup
from executions.auth.principal import Principal
from executions.database import clock
from executions.engine.undoing import undo_record
from executions.models import Execution, Operation
from executions.queries import attempts, function_map, items
from executions.views.execution import payload, status_label

_ATTEMPTS, _LOG_LINES = 20, 50
_RUNS_TO_JUDGE = 20  # fewer have no 95th percentile to speak of
_OUTCOMES = status_label.FINISHED | {"INTERRUPTED": status_label.INTERRUPTED, "CRASHED": status_label.CRASHED}


def context(who: Principal, execution: Execution, lineage: list[Operation]) -> dict[str, Any]:
    *ancestors, operation = lineage
    callback, live = _callback(execution, operation), operation.open and not execution.ended
    status = status_label.of(execution, operation, _answer(execution, operation))
    found: dict[str, Any] = {
        "operation": operation,
        "ancestors": ancestors,
        "kind": status_label.kind(operation),
        "status": status,
        "took": (operation.ended_at or clock.now()) - operation.started_at if live or operation.finished else None,
        "live": live,
        "wakeable": live and (operation.type == "WAIT" or operation.status == "PENDING"),
        "is_undo": _is_undo(operation),
        "rerunnable": _is_rerunnable(execution, operation),
        "callback": callback,
        "answerable": callback and callback.status == "WAITING" and who.may_answer(callback),
        "item": items.around(operation, {row.id: row for row in ancestors}.get),
        "usual": _usual(execution, operation),
        "child": lookup.executions(who).filter(id=operation.child_id).first() if operation.child_id else None,
    }
    if operation.type == "STEP":
        tried = attempts.of_steps(execution, [operation], errors=True)[operation.id]
        unreported = status_label.RUNNING if status is status_label.RUNNING else status_label.INTERRUPTED
        found["attempts"] = [(row, _OUTCOMES.get(row.outcome, unreported)) for row in tried[: -_ATTEMPTS - 1 : -1]]
        found["earlier_attempts"] = len(tried) > _ATTEMPTS
        found["follows_crash"] = attempts.may_have_run_unrecorded(execution, operation, tried)
    return found | _data(execution, operation) if who.sees_data else found


def _is_undo(operation: Operation) -> bool:
    return undo_record.is_undo(operation) or undo_record.is_group(operation)


def _is_rerunnable(execution: Execution, operation: Operation) -> bool:
    if not execution.ended or execution.continued_as or operation.discarded:
        return False
    return not _is_undo(operation) or (operation.status != "SUCCEEDED" and execution.failed_undos > 0)


def _answer(execution: Execution, operation: Operation) -> str:
    if not operation.is_wait_for_callback or operation.finished:
        return ""
    parts = execution.operations.filter(parent_id=operation.id, type="CALLBACK", discarded=False)
    return parts.values_list("status", flat=True).first() or ""


def _usual(execution: Execution, operation: Operation) -> dict[str, Any] | None:
    """A wait takes as long as it was told to, or until a signal comes, so there is nothing to compare."""
    usual = None if operation.type == "WAIT" or operation.is_signal_wait else function_map.usual(execution, operation)
    if usual is None:
        return None
    took = (operation.ended_at or clock.now()) - operation.started_at
    comparable = operation.status == "SUCCEEDED" or (operation.open and not execution.ended)
    slow = comparable and usual.runs >= _RUNS_TO_JUDGE and usual.slower
    times = took / usual.p50 if slow and usual.p50 else 0
    return {"runs": usual.runs, "p50": usual.p50, "p95": usual.p95, "slow": slow, "times": int(times)}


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
        found["result"] = payload.of_operation(operation, url)
    if operation.type == "CHAINED_INVOKE":
        starts = execution.events.filter(operation_id=operation.id, payload__isnull=False, type="ChainedInvokeStarted")
        if event := payload.beginnings(starts).order_by("-number").first():
            url = reverse("durable:event_payload", args=[execution.id, event.number])
            found["input"] = payload.of_beginning(event.beginning, url)
    return found
