"""Stop, pause, resume and delete, and answers to callbacks."""

from collections.abc import Callable
from typing import Any

from executions.database import clock
from executions.engine.checkpoints import client_tokens
from executions.errors import Conflict
from executions.formats import payloads
from executions.lambda_api import names
from executions.lambda_api.members import Call
from executions.models import Execution
from executions.services import actions


def stop(call: Call) -> dict[str, Any]:
    """The model gives this operation no conflict error: stopping what has ended succeeds, and changes nothing."""
    execution = names.execution(call)
    try:
        execution = actions.stop(call.who, execution.id, error=call.get("Error"))
    except Conflict:
        execution = names.execution(call)
    return {"StopTimestamp": execution.ended_at or clock.now()}


def pause(call: Call) -> dict[str, Any]:
    reason, pause_deadline = call.get("Reason", ""), call.get("ExecutionTimeoutPaused", True)
    return _once(call, "pause", lambda found: actions.pause(call.who, found.id, reason, pause_deadline=pause_deadline))


def resume(call: Call) -> dict[str, Any]:
    return _once(call, "resume", lambda found: actions.resume(call.who, found.id, call.get("Reason", "")))


def _once(call: Call, verb: str, action: Callable[[Execution], object]) -> dict[str, Any]:
    execution = names.execution(call)
    if client_token := call.get("ClientToken"):
        client_tokens.once(execution, f"{verb}:{client_token}", call.members, lambda: action(execution))
    else:
        action(execution)
    return {}


def delete(call: Call) -> dict[str, Any]:
    actions.delete(call.who, names.execution(call).id)
    return {"DeletionRequestTimestamp": clock.now()}


def succeed_callback(call: Call) -> dict[str, Any]:
    actions.succeed_callback(call.who, call["CallbackId"], payloads.decode(call["Result"], "The result") or None)
    return {}


def fail_callback(call: Call) -> dict[str, Any]:
    actions.fail_callback(call.who, call["CallbackId"], call.get("Error"))
    return {}


def heartbeat_callback(call: Call) -> dict[str, Any]:
    actions.heartbeat_callback(call.who, call["CallbackId"])
    return {}
