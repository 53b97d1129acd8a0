"""What stands above every tab: the sentence, the facts and the actions."""

import json
from contextlib import suppress
from typing import Any

from executions.auth import lookup
from executions.auth.principal import Principal
from executions.engine import clock, store
from executions.models import RETRYABLE, Execution, IdempotencyKey
from executions.presenters.explain import explain
from executions.queries import inbox

_TONES = {
    "good": ("good", "succeeded"),
    "busy": ("info", "running"),
    "waiting": ("wait", "hourglass"),
    "warning": ("warn", "alert"),
    "bad": ("bad", "alert"),
    "quiet": ("plain", "stopped"),
}
_CAN_WAKE = {"retrying", "polling", "waiting", "crash_backoff", "interrupted"}
_SOON_SECONDS = 60


def context(who: Principal, execution: Execution) -> dict[str, Any]:
    now, explanation = clock.now(), explain(execution, sees_data=who.sees_data)
    keys = IdempotencyKey.objects.filter(execution=execution, kind=IdempotencyKey.Kind.FUNCTION)
    callbacks = [] if execution.ended else inbox.waiting(None, execution.id).values_list("id", flat=True)[:2]
    tone, icon = _TONES[explanation.tone]
    moving = explanation.tone == "busy" or (
        execution.due_at and (execution.due_at - now).total_seconds() < _SOON_SECONDS
    )
    return {
        "execution": execution,
        "explanation": explanation,
        "tone": tone,
        "tone_icon": icon,
        "mismatch": _mismatch(execution) if explanation.state == "mismatch" and who.sees_data else None,
        "took": (execution.ended_at or now) - execution.started_at,
        "parent": lookup.executions(who).filter(id=execution.parent_id).first() if execution.parent_id else None,
        "key": keys.only("duplicates").first() if execution.keyed else None,
        "callbacks": list(callbacks),
        "retryable": execution.status in RETRYABLE,
        "wakeable": explanation.state in _CAN_WAKE,
        # A step that outlives a stop still has its result to show.
        "live_seconds": None if execution.ended and not execution.token else 1 if moving else 2,
    }


def _mismatch(execution: Execution) -> Any:
    """What was `recorded`, and what the code `asked` for. A remote handler's SDK gives only a message."""
    with suppress(ValueError, RecursionError):
        return json.loads((store.outcome(execution).error or {}).get("ErrorData") or "")
    return None
