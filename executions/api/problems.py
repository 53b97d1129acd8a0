"""The one shape of every error: RFC 9457 problem details."""

import logging
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.http import HttpRequest, HttpResponse, UnreadablePostError
from ninja import Field, Schema
from ninja.errors import HttpError, ValidationError

from executions.api import wire
from executions.database.outages import OUTAGE
from executions.errors import Refused

logger = logging.getLogger(__name__)
MEDIA_TYPE = "application/problem+json"
_MOST_ERRORS = 20


class FieldError(Schema):
    field: str
    detail: str


class Problem(Schema):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause, for a person to read.")
    code: str = Field(description="The kind of refusal, such as NameTaken, CallbackClosed or NeedsDecision.")
    errors: list[FieldError] = []


def problem(status: int, code: str, detail: str, **more: Any) -> HttpResponse:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail, "code": code}
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return HttpResponse(wire.encode(body | more), status=status, content_type=MEDIA_TYPE, headers=headers)


def respond(request: HttpRequest, error: Any) -> HttpResponse:
    # Ninja wraps whatever the parser raises.
    if isinstance(error, HttpError) and isinstance(error.__cause__, Refused):
        error = error.__cause__
    match error:
        case Refused():
            return problem(error.http_status, type(error).__name__, str(error))
        case ValidationError():
            errors = [_field_error(each) for each in error.errors[:_MOST_ERRORS]]
            detail = " ".join(f"{each['field']}: {each['detail']}." for each in errors)
            return problem(400, "Invalid", detail, errors=errors)
        case RequestDataTooBig():
            limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
            return problem(413, "TooLarge", f"The body is larger than the limit of {limit:,} bytes.")
        case HttpError() | SuspiciousOperation() | UnreadablePostError():
            return problem(getattr(error, "status_code", 400), "Invalid", str(error))
        case _ if isinstance(error, OUTAGE):
            logger.warning("Could not answer %s %s: %s", request.method, request.path, error)
            return problem(503, "Unavailable", "The database is not answering, or is read-only. Try again shortly.")
    logger.error("Could not answer %s %s", request.method, request.path, exc_info=error)
    return problem(500, "InternalError", "An unexpected error. The web server's log has it.")


def _field_error(error: dict[str, Any]) -> dict[str, str]:
    source, *path = error["loc"]
    # In a body, the first part is only the name of the view's parameter.
    field = ".".join(map(str, path[1:] if source == "body" else path))
    message = "There is no such field" if error["type"] == "extra_forbidden" else error["msg"]
    return {"field": field[:100] or source, "detail": message.removeprefix("Value error, ").removesuffix(".")}
