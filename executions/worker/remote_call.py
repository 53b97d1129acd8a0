"""One invocation of a remote handler: an HTTP call, during which the handler checkpoints through the Lambda API."""

import http.client
import json
import time
from contextlib import closing
from datetime import datetime
from itertools import takewhile
from typing import Any

from executions import conf, limits
from executions.database.connections import EngineConnections
from executions.engine import store
from executions.engine.checkpoints import invocation, remote_checkpoint, wire
from executions.engine.ending import Outcome
from executions.errors import ErrorObject, error_object
from executions.functions.remote import Remote
from executions.models import Event, Execution
from executions.queries import paging, replay_state
from executions.tracing import scopes

_CONNECT_SECONDS = 5
_REPLY_BYTES = 4 * limits.RESULT_BYTES  # the result is a JSON string inside JSON
_OUTAGE = "Runtime.Unreachable"
_NOT_JSON = object()
_LONGEST_BACKOFF_SECONDS = 30
_TURNED_AWAY = (429, 503)
# A gateway can say this after the handler has begun. Only a durable one can safely be invoked again.
_CUT_OFF = (502, 504)
# What the Python and JavaScript SDKs raise when they could not reach us.
_WE_WERE_AWAY = ("CheckpointError", "GetExecutionStateError", "CheckpointUnrecoverableInvocationError")


def run(claimed: Execution, remote: Remote, database: EngineConnections) -> None:
    headers, body = database.retry_on_outage(lambda: _request(claimed))
    outcome = _call(remote, headers, body, claimed)
    if outcome.status == "INTERRUPTED":
        outcome = Outcome("INTERRUPTED", error=outcome.error, delay=database.retry_on_outage(lambda: _backoff(claimed)))
    database.retry_on_outage(lambda: invocation.close(claimed, outcome))


def _request(claimed: Execution) -> tuple[dict[str, str], str]:
    started = store.first_event(claimed)
    details = started.details or {}
    headers = {
        "Content-Type": "application/json",
        "X-Amzn-RequestId": claimed.request_id,
        "X-Amz-Client-Context": details.get("client_context"),
        "X-Amz-Tenant-Id": details.get("tenant_id"),
        "X-Amzn-Trace-Id": details.get("trace_id"),
        # The emulator ignores these two. A host of one's own makes its context object from them.
        "Lambda-Runtime-Deadline-Ms": str(int((time.time() + claimed.timeout) * 1000)),
        "Lambda-Runtime-Invoked-Function-Arn": conf.function_arn(claimed.function, details.get("qualifier", "")),
        **scopes.remote_headers(claimed),
    }
    body = _durable_event(claimed) if claimed.durable else started.payload or "{}"
    return {name: value for name, value in headers.items() if value}, body


def _durable_event(claimed: Execution) -> str:
    operations, marker = replay_state.page(claimed, None, paging.LARGEST_SIZE)
    woken = store.operations(claimed, "t.woke AND NOT t.discarded AND t.revision > %s", claimed.replayed_revision)
    event = {
        "DurableExecutionArn": claimed.arn,
        "CheckpointToken": remote_checkpoint.token_for(claimed),
        "InitialExecutionState": {"Operations": operations, "NextMarker": marker or ""},
        "UpdatedOperationIds": wire.updated_ids(claimed, woken),
    }
    return json.dumps(event, default=_milliseconds, ensure_ascii=False)


def _milliseconds(moment: datetime) -> int:
    """An event's times are in milliseconds, though the API's are in seconds."""
    return round(moment.timestamp() * 1000)


def _call(remote: Remote, headers: dict[str, str], body: str, claimed: Execution) -> Outcome:
    # http.client follows no redirect and uses no proxy, so the event goes only where the configuration says.
    url = remote.url
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    with closing(kind(url.hostname or "", url.port, timeout=_CONNECT_SECONDS)) as connection:
        try:
            connection.connect()
        except OSError as error:
            return _outage(f"Cannot reach the handler at {remote}: {error}")
        try:
            connection.sock.settimeout(None)  # the worker keeps the function's timeout, as for any sandbox
            target = f"{url.path}?{url.query}" if url.query else url.path
            connection.request("POST", target, body.encode(errors="backslashreplace"), {**headers, **remote.headers})
            response = connection.getresponse()
            reply = response.read(_REPLY_BYTES + 1)
        except (OSError, http.client.HTTPException) as error:
            return _crash("Runtime.ExitError", f"The handler at {remote} broke off without an answer: {error}")
    if len(reply) > _REPLY_BYTES:
        message = f"The handler's answer is larger than the limit for a result, {limits.RESULT_BYTES // limits.MB} MB."
        return Outcome("FAILED", error=error_object("Function.ResponseSizeTooLarge", message))
    return _outcome(remote, response, reply.decode(errors="replace"), claimed.durable)


def _outcome(remote: Remote, response: http.client.HTTPResponse, text: str, durable: bool) -> Outcome:
    try:
        reply = json.loads(text or "null")
    except (ValueError, RecursionError):
        reply = _NOT_JSON
    fields = reply if isinstance(reply, dict) else {}
    # The emulator marks an error with no header: only the body's shape tells.
    if response.getheader("X-Amz-Function-Error") or {"errorType", "errorMessage"} <= fields.keys():
        error = _error({name[:1].upper() + name[1:]: value for name, value in fields.items()})
        if durable and error.get("ErrorType") in _WE_WERE_AWAY:
            return _outage(f"The handler at {remote} could not checkpoint: {error.get('ErrorMessage')}")
        return Outcome("CRASHED", error=error or error_object("Runtime.Unknown", text[:500]))
    said = f"The handler at {remote} answered {response.status}: {text[:500]}"
    if response.status in _TURNED_AWAY or (durable and response.status in _CUT_OFF):
        return _outage(said)
    if response.status != 200 or reply is _NOT_JSON:
        return _crash("Runtime.InvalidResponse", said)
    if not durable:
        return Outcome("SUCCEEDED", text or "null")
    status, result = fields.get("Status"), fields.get("Result")
    if status not in ("SUCCEEDED", "FAILED", "PENDING") or not isinstance(result, str | None):
        message = f"{said}. That is not what a durable handler returns: register a plain one with durable=False."
        return Outcome("FAILED", error=error_object("Runtime.InvalidResponse", message))
    return Outcome(status, result if status == "SUCCEEDED" else None, _error(fields.get("Error")))


def _error(sent: Any) -> ErrorObject:
    sent = sent if isinstance(sent, dict) else {}
    error: ErrorObject = {
        name: str(sent[name]) for name in ("ErrorType", "ErrorMessage", "ErrorData") if sent.get(name)
    }
    # The Node.js runtime calls it `trace`.
    if isinstance(trace := sent.get("StackTrace") or sent.get("Trace"), list):
        error["StackTrace"] = [str(line) for line in trace]
    return error


def _crash(kind: str, message: str) -> Outcome:
    return Outcome("CRASHED", error=error_object(kind, message))


def _outage(message: str) -> Outcome:
    return Outcome("INTERRUPTED", error=error_object(_OUTAGE, message))


def _backoff(claimed: Execution) -> float:
    """Doubles with each failed attempt in a row, which the history counts."""
    latest = Event.objects.filter(execution_id=claimed.id).order_by("-number").only("error")[:5]
    attempts = list(takewhile(lambda event: event.error and event.error.get("ErrorType") == _OUTAGE, latest))
    return min(2 ** len(attempts), _LONGEST_BACKOFF_SECONDS)
