"""Invoke."""

import base64
import json
from typing import Any

from django.http import HttpResponse

from executions import limits
from executions.engine import store
from executions.engine.starting import inputs
from executions.engine.starting.start import Started
from executions.errors import ErrorObject, InvalidPayload, error_object
from executions.formats import payloads
from executions.lambda_api import names, replies
from executions.lambda_api.members import Call
from executions.models import Execution, LogLine, Status
from executions.presenters.hidden_invokes import HiddenInvokes
from executions.server import configured, waiting_calls

WAIT_SECONDS = 900
CLIENT_CONTEXT_CHARS = 3583
_LOG_TAIL_BYTES = 4096


def invoke(call: Call) -> HttpResponse:
    kind = call.get("InvocationType", "RequestResponse")
    payloads.check_size(call["Payload"], limits.INPUT_BYTES, "The input")
    input, client_context = payloads.decode(call["Payload"]), _client_context(call)
    if kind == "DryRun":
        inputs.check(names.version(call), payloads.parse(input.strip() or "{}"))
        return HttpResponse(status=204)
    if kind == "Event":
        return _about(_start(call, input, None), HttpResponse(status=202))
    with waiting_calls.slot():
        started = _start(call, input, client_context)
        return _about(started, _gone(started) if started.gone else _outcome(call, started.execution))


def _client_context(call: Call) -> str | None:
    if (encoded := call.get("ClientContext")) is None:
        return None
    if len(encoded) > CLIENT_CONTEXT_CHARS:
        raise InvalidPayload(f"ClientContext is {len(encoded):,} bytes; the limit is {CLIENT_CONTEXT_CHARS:,}.")
    try:
        decoded = payloads.parse(base64.b64decode(encoded, validate=True).decode(), "ClientContext")
    except ValueError:
        decoded = None
    if not isinstance(decoded, dict):
        raise InvalidPayload("ClientContext must be a JSON object, encoded as base64.")
    return encoded


def _start(call: Call, input: str, client_context: str | None) -> Started:
    return configured.start(
        call.who,
        names.reference(call),
        input,
        name=call.get("DurableExecutionName"),
        tenant_id=call.get("TenantId"),
        client_context=client_context,
        trace_id=call.request.headers.get("X-Amzn-Trace-Id", "")[:8192] or None,
    )


def _about(started: Started, response: HttpResponse) -> HttpResponse:
    execution = started.execution
    response["X-Amz-Executed-Version"] = execution.version
    if execution.durable:
        response["X-Amz-Durable-Execution-Arn"] = execution.arn
    if started.gone:
        response["X-Durable-Result-Gone"] = "true"
    return response


def _gone(started: Started) -> HttpResponse:
    message = "This event was handled before. Its result is gone: it was deleted or has passed retention."
    return replies.document({"resultGone": True, "status": started.execution.status, "message": message})


def _outcome(call: Call, execution: Execution) -> HttpResponse:
    execution = waiting_calls.until_outcome(call.request, execution, max(WAIT_SECONDS, execution.timeout))
    if not execution.ended and waiting_calls.server_stopping.is_set():
        # An SDK calls again after a 503, and with a name it then joins this execution.
        return replies.error("ServiceException", 503, "The web server is stopping. The execution goes on.")
    if not execution.ended:
        message = f"The execution is still {execution.status}, and goes on. Follow it with GetDurableExecution."
        return _failure(error_object("Invoke.StillRunning", message))
    if not call.who.sees_data:
        hidden = error_object("Invoke.ErrorHidden", f"It ended as {execution.status}. This API key may not see errors.")
        return _payload("null") if execution.status == Status.SUCCEEDED else _failure(hidden)
    last = store.outcome(execution)
    error = HiddenInvokes(call.who, execution).concealed(last.error)
    response = _payload(last.payload or "") if execution.status == Status.SUCCEEDED else _failure(error or {})
    if call.get("LogType") == "Tail":
        response["X-Amz-Log-Result"] = _log_tail(execution)
    return response


def _payload(text: str) -> HttpResponse:
    return HttpResponse(text.encode(errors="backslashreplace"), content_type="application/json")


def _failure(error: ErrorObject) -> HttpResponse:
    """The runtime's spelling of an error is not the API's: errorType, not ErrorType."""
    members: dict[str, Any] = {name[0].lower() + name[1:]: value for name, value in error.items()}
    response = _payload(json.dumps(members))
    response["X-Amz-Function-Error"] = "Unhandled"
    return response


def _log_tail(execution: Execution) -> str:
    tail = b""
    for line in LogLine.objects.filter(execution=execution).order_by("-id")[:150]:
        said = f"[{line.level}]\t{line.at.isoformat(timespec='milliseconds')}\t{line.message}\n"
        tail = said.encode(errors="backslashreplace") + tail
    return base64.b64encode(tail[-_LOG_TAIL_BYTES:].decode(errors="ignore").encode()).decode()
