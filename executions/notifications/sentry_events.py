"""What Sentry is told of a failed execution. It is made from the history, so it cannot hold a local variable."""

import re
from typing import Any
from uuid import uuid5

from executions.engine.undoing import undo_record
from executions.errors import ErrorObject
from executions.formats import error_names, stack_traces
from executions.formats.stack_traces import Frame, Raised
from executions.models import Event, Execution
from executions.models.telemetry import PendingTelemetry
from executions.notifications import links, sentry_client
from executions.tracing import ids

_WORD = re.compile(r"\w+")
_LEFT_OUT = "[…]"
_ALL_LEFT_OUT = "[The message may quote a payload, so it is only on the execution's page.]"
_MESSAGE_CHARS = 2000
_FRAMES = 200  # Sentry refuses an event that is too large, such as that of a RecursionError


def of_failure(execution: Execution, pending: PendingTelemetry) -> dict[str, Any] | None:
    """None if there is nothing new to report."""
    history = Event.objects.filter(execution_id=execution.id, number__lte=pending.event).defer("payload")
    latest = list(history.order_by("-number")[:2])
    if len(latest) < 2 or _only_undos_were_retried(history, latest[1]):
        return None
    end, step = latest[0], pending.facts["step"]
    blamed = history.filter(operation_id=pending.facts["operation"], error__isnull=False).exclude(operation_id="")
    origin = blamed.order_by("-number").first() if end.type == "ExecutionFailed" else None
    errors = _errors(end.error or {}, origin.error if origin else None)
    about = {
        "function": execution.function,
        "version": pending.facts["version"],
        "step": step,
        "execution_id": str(execution.id),
        "execution_name": execution.name,
        "status": "TIMED_OUT" if end.type == "ExecutionTimedOut" else "FAILED",
        "trace_id": ids.trace_id(execution.trace_context),
    }
    return {
        "event_id": uuid5(execution.id, str(end.number)).hex,
        "timestamp": end.at,
        "level": "error",
        "logger": "durable_admin",
        "transaction": execution.function,
        "fingerprint": [execution.function, step, errors[-1].type],  # as the overview groups failures
        "exception": {"values": [_exception(raised) for raised in errors]},
        "tags": {f"durable.{name}": " ".join(value.split()) for name, value in about.items() if value},
        "contexts": {"durable_execution": about | {"url": _link(execution)}},
    }


def _only_undos_were_retried(history: Any, before_end: Event) -> bool:
    """The execution then ends again with the failure that has been reported already."""
    is_undone = before_end.sub_type == undo_record.GROUP
    return is_undone and history.filter(operation_id=before_end.operation_id, type="ContextStarted").count() > 1


def _errors(of_execution: ErrorObject, of_operation: ErrorObject | None) -> list[Raised]:
    """The error after its causes. If the handler only let an operation's error through, it is that error."""
    outer = _chain(of_execution)
    if not of_operation or of_operation.get("ErrorMessage") != of_execution.get("ErrorMessage"):
        return outer
    *causes, raised = _chain(of_operation)
    return [*causes, raised._replace(frames=outer[-1].frames + raised.frames)]


def _chain(error: ErrorObject) -> list[Raised]:
    *causes, last = stack_traces.parse(error.get("StackTrace")) or [Raised("", "", [])]
    return [*causes, Raised(str(error.get("ErrorType") or ""), str(error.get("ErrorMessage") or ""), last.frames)]


def _exception(raised: Raised) -> dict[str, Any]:
    message = raised.message[:_MESSAGE_CHARS]
    if not sentry_client.sends_messages():
        message = _as_far_as_in_the_code(message, raised.frames[-1].source if raised.frames else "")
    frames = [_frame(frame) for frame in raised.frames[-_FRAMES:]]
    described = {"type": error_names.short(raised.type) or "Error", "value": message}
    return described | ({"stacktrace": {"frames": frames}} if frames else {})


def _as_far_as_in_the_code(message: str, source: str) -> str:
    """A message may quote a payload. The words that stand in the line which raised it do not."""
    written, kept = set(_WORD.findall(source)), list[str]()
    for part in message.split():
        if (words := _WORD.findall(part)) and written.issuperset(words):
            kept.append(part)
        elif kept[-1:] != [_LEFT_OUT]:
            kept.append(_LEFT_OUT)
    return _ALL_LEFT_OUT if kept == [_LEFT_OUT] else " ".join(kept)


def _frame(frame: Frame) -> dict[str, Any]:
    place = {"abs_path": frame.file, "filename": frame.file, "lineno": frame.line, "function": frame.function}
    return place | ({"context_line": frame.source} if frame.source else {})


def _link(execution: Execution) -> str | None:
    return links.for_people(path) if (path := links.page("execution", execution.id)) else None
