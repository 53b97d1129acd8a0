"""Replies and errors in Lambda's shape."""

import json
from datetime import datetime
from typing import Any

from django.http import HttpResponse

from executions.errors import Refused
from executions.server.waiting_calls import TooManyWaiting

# Where Lambda's status is not the one that the admin API gives.
_STATUS = {"CallbackTimeoutException": 400, "UnrecognizedClientException": 403}


class Unsupported(Refused):
    lambda_name = "UnsupportedOperationException"


class UnknownOperation(Refused):
    http_status = 404
    lambda_name = "UnknownOperationException"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(member) for name, member in value.items() if member is not None}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.timestamp() if isinstance(value, datetime) else value


def document(members: dict[str, Any], status: int = 200) -> HttpResponse:
    """Members that are None are left out, and times are sent as seconds since 1970."""
    return HttpResponse(json.dumps(_plain(members)), status=status, content_type="application/json")


def error(name: str, status: int, message: str, **more: str) -> HttpResponse:
    # The model spells it `message` for some errors and `Message` for others.
    members = {"Type": "User" if status < 500 else "Service", "message": message, "Message": message, **more}
    response = document(members, status)
    response["X-Amzn-ErrorType"] = name
    return response


def refusal(refused: Refused) -> HttpResponse:
    name = refused.lambda_name
    if isinstance(refused, TooManyWaiting):
        response = error(name, refused.http_status, str(refused), Reason="ConcurrentInvocationLimitExceeded")
        response["Retry-After"] = "1"
        return response
    return error(name, _STATUS.get(name, refused.http_status), str(refused))
