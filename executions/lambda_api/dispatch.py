"""The one view behind every Lambda path: authenticate, check the role, read the members, call the operation."""

import logging
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import TooManyFieldsSent
from django.db import transaction
from django.http import HttpRequest, HttpResponse, UnreadablePostError
from django.views.decorators.csrf import csrf_exempt

from executions import limits
from executions.auth import api_keys
from executions.auth.principal import Permission
from executions.database.outages import OUTAGE
from executions.errors import Invalid, Refused, TooLarge
from executions.lambda_api import (
    checkpoints,
    control,
    functions,
    history,
    invoke,
    jobs,
    members,
    reads,
    replies,
    routes,
    sigv4,
)
from executions.lambda_api.members import Call
from executions.tracing import callers

logger = logging.getLogger(__name__)
# A checkpoint carries a 6 MB result as a JSON string, in which escapes can triple it.
BODY_BYTES = 20 * limits.MB
_DISCARDED_MB = 100

VIEW, ANSWER, OPERATE, ADMINISTER = Permission.VIEW, Permission.ANSWER, Permission.OPERATE, Permission.ADMINISTER
OPERATIONS: dict[str, tuple[Permission, Callable[[Call], dict[str, Any] | HttpResponse]]] = {
    "Invoke": (OPERATE, invoke.invoke),
    "GetDurableExecution": (VIEW, reads.get),
    "GetDurableExecutionHistory": (VIEW, history.page),
    "ListDurableExecutionsByFunction": (VIEW, reads.by_function),
    "CheckpointDurableExecution": (OPERATE, checkpoints.checkpoint),
    "GetDurableExecutionState": (OPERATE, checkpoints.state),
    "StopDurableExecution": (OPERATE, control.stop),
    "PauseDurableExecution": (OPERATE, control.pause),
    "ResumeDurableExecution": (OPERATE, control.resume),
    "DeleteDurableExecution": (ADMINISTER, control.delete),
    "SendDurableExecutionCallbackSuccess": (ANSWER, control.succeed_callback),
    "SendDurableExecutionCallbackFailure": (ANSWER, control.fail_callback),
    "SendDurableExecutionCallbackHeartbeat": (ANSWER, control.heartbeat_callback),
    "StopDurableExecutionsByFunction": (OPERATE, jobs.stop_by_function),
    "GetDurableExecutionJob": (VIEW, jobs.get),
    "ListDurableExecutionJobs": (VIEW, jobs.listed),
    "CancelDurableExecutionJob": (OPERATE, jobs.cancel),
    "ListFunctions": (VIEW, functions.listed),
    "GetFunction": (VIEW, functions.get),
    "GetFunctionConfiguration": (VIEW, functions.configuration),
    "UpdateFunctionConfiguration": (ADMINISTER, functions.update_configuration),
}


@csrf_exempt
@login_not_required
@transaction.non_atomic_requests
def serve(request: HttpRequest, path: str) -> HttpResponse:
    request_id = str(uuid.uuid4())
    try:
        with callers.request(request.headers):
            response = _answer(request, f"/{path}")
    except Refused as refused:
        response = replies.refusal(refused)
    except (TooManyFieldsSent, UnreadablePostError):
        response = replies.refusal(Invalid("The query has too many parameters, or the body broke off."))
    except OUTAGE as error:
        logger.warning("Lambda API request %s met a database error: %s", request_id, error)
        response = replies.error("ServiceException", 503, "The database is not answering. Try again.")
    except Exception:
        logger.exception("Lambda API request %s failed", request_id)
        response = replies.error("ServiceException", 500, f"Request {request_id} failed. The server's log has why.")
    _discard_body(request)
    response["X-Amzn-RequestId"], response["Cache-Control"] = request_id, "no-store"
    return response


def _answer(request: HttpRequest, path: str) -> HttpResponse:
    route = routes.find(request.method or "", path)
    claim = sigv4.claim_of(request, route)
    who, secret = api_keys.signing_key(claim.access_key_id)
    body = _body(request)
    sigv4.verify(claim, secret, request, path, route, body)
    if route is None:
        raise replies.UnknownOperation(f"{request.method} {path[:200]} is unsupported: it is no Lambda operation.")
    if route.operation.name not in OPERATIONS:
        raise replies.Unsupported(f"{route.operation.name} is unsupported by Durable Admin.")
    permission, operation = OPERATIONS[route.operation.name]
    who.require(permission)
    reply = operation(Call(who, request, members.read(request, route, body)))
    return reply if isinstance(reply, HttpResponse) else replies.document(reply, route.operation.http["responseCode"])


def _body(request: HttpRequest) -> bytes:
    if "Transfer-Encoding" in request.headers and not request.headers.get("Content-Length"):
        raise Invalid("Send the body with a Content-Length, not in chunks.")
    # Not `request.body`, whose limit is a setting of the project that we may be installed in.
    body = request.read(BODY_BYTES + 1)
    if len(body) > BODY_BYTES:
        raise TooLarge(f"The body is larger than the limit of {BODY_BYTES // limits.MB} MB.")
    return body


def _discard_body(request: HttpRequest) -> None:
    """A client that is still sending would see a broken connection rather than the refusal."""
    with suppress(UnreadablePostError):
        for _ in range(_DISCARDED_MB):
            if not request.read(limits.MB):
                break
