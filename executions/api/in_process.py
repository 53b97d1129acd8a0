"""The admin API without HTTP or an API key, for the command line on the local database."""

from io import BytesIO
from urllib.parse import unquote_to_bytes

from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpResponse
from django.urls import resolve

from executions.api.base import CommandLineRequest
from executions.database.outages import reconnecting


class _Request(CommandLineRequest, WSGIRequest):
    pass


def send(method: str, target: str, body: bytes) -> HttpResponse:
    """`target` is a path and query, quoted as in a URL."""
    path, _, query = target.partition("?")
    request = _Request(
        {
            "REQUEST_METHOD": method,
            "PATH_INFO": unquote_to_bytes(path).decode("latin-1"),
            "QUERY_STRING": query,
            "CONTENT_TYPE": "application/json",
            "CONTENT_LENGTH": str(len(body)),
            "wsgi.input": BytesIO(body),
        }
    )
    route = resolve(request.path_info, "executions.api.urls")
    with reconnecting():
        return route.func(request, **route.kwargs)
