"""What stands above every tab: the sentence, the facts and the actions."""

import json
from contextlib import suppress
from typing import Any

from django.db.models import Q

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.database import clock
from executions.engine import store
from executions.models import RETRYABLE, Callback, Execution, IdempotencyKey, Status
from executions.presenters import retry_advice
from executions.presenters.explain import explain
from executions.queries import actors
from executions.tracing import links
from executions.tracing.ids import TraceContext

_TONES = {
    "good": ("good", "succeeded"),
    "busy": ("info", "running"),
    "waiting": ("wait", "hourglass"),
    "warning": ("warn", "alert"),
    "bad": ("bad", "alert"),
    "quiet": ("plain", "stopped"),
}
_SLEEPING = {"retrying", "polling", "waiting", "delayed"}
_SOON_SECONDS = 60


def context(who: Principal, execution: Execution) -> dict[str, Any]:
    now, explanation = clock.now(), explain(execution, who)
    keys = IdempotencyKey.objects.filter(execution=execution, kind=IdempotencyKey.Kind.FUNCTION)
    retry = retry_advice.for_ended(execution) if execution.status in RETRYABLE and not explanation.advice else None
    tone, icon = _TONES[explanation.tone]
    moving = explanation.tone == "busy" or (
        execution.due_at and (execution.due_at - now).total_seconds() < _SOON_SECONDS
    )
    backing_off = execution.status == Status.RUNNING and execution.ready_at and execution.ready_at > now
    return {
        "execution": execution,
        "explanation": explanation,
        "advice": retry.text if retry else explanation.advice,
        "retry_recommended": not execution.failed_undos and (retry is None or retry.recommended),
        "last_retry": actors.last_retry(execution) if execution.retries else None,
        "tone": tone,
        "tone_icon": icon,
        "mismatch": _mismatch(execution) if explanation.state == "mismatch" and who.sees_data else None,
        "took": (execution.ended_at or now) - execution.started_at,
        "parent": lookup.executions(who).filter(id=execution.parent_id).first() if execution.parent_id else None,
        "key": keys.only("duplicates").first() if execution.keyed else None,
        "trace": _trace(TraceContext.parse(execution.trace_context)) if execution.trace_context else None,
        "callbacks": _answerable(who, execution),
        "retryable": execution.status in RETRYABLE,
        "wakeable": explanation.state in _SLEEPING or bool(backing_off),
        # A step that outlives a stop still has its result to show.
        "live_seconds": None if execution.ended and not execution.token else 1 if moving else 2,
    }


def _trace(place: TraceContext) -> dict[str, Any]:
    return {"id": f"{place.trace_id:032x}", "sampled": place.sampled, "url": links.to_trace(place)}


def _answerable(who: Principal, execution: Execution) -> list[Callback]:
    """Two at most, approvals first: enough to choose between a dialog and a tab of the inbox."""
    if execution.ended or not who.may(Permission.ANSWER):
        return []
    waiting = execution.callbacks.filter(status="WAITING", group__in=["", *who.groups]).only("execution")
    return list(waiting.annotate(for_machine=Q(approval__isnull=True)).order_by("for_machine")[:2])


def _mismatch(execution: Execution) -> Any:
    """What was `recorded`, and what the code `asked` for. A remote handler's SDK gives only a message."""
    with suppress(ValueError, RecursionError):
        return json.loads((store.outcome(execution).error or {}).get("ErrorData") or "")
    return None
