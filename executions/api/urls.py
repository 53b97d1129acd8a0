from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse
from django.urls import path, re_path
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.generic import RedirectView

from executions import limits
from executions.api import health, problems, v1
from executions.tracing import callers

_MOST_MB_SKIPPED = 128


def _as_api_view(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Keeps a host project's sign-in, cache and request transaction off the view, and gives a 405 our shape."""

    @wraps(view)
    def answer(request: HttpRequest, **arguments: Any) -> HttpResponse:
        with callers.request(request.headers):
            response = view(request, **arguments)
        if response.status_code == 405:
            allowed = ", ".join(sorted(response["Allow"].split(", ")))
            response = problems.problem(405, "MethodNotAllowed", f"This route takes {allowed}.")
            response["Allow"] = allowed
        if response.status_code == 429:
            response.setdefault("Retry-After", "1")
        if response.status_code >= 400:
            _skip_body(request)
        # For the interactive docs, into which people paste a token.
        static_host = urlsplit(settings.STATIC_URL or "").netloc
        response["Content-Security-Policy"] = f"default-src 'self' {static_host}; img-src 'self' {static_host} data:"
        return response

    return login_not_required(non_atomic_requests(csrf_exempt(never_cache(answer))))


def _skip_body(request: HttpRequest) -> None:
    """A client that is still sending would get a broken pipe instead of the refusal."""
    with suppress(OSError):
        for _ in range(_MOST_MB_SKIPPED):
            if not request.read(limits.MB):
                return


def _no_such_route(request: HttpRequest) -> HttpResponse:
    return problems.problem(404, "NotFound", f"There is no route {request.path[:200]!r}. See openapi.json.")


_routes, _app, _namespace = v1.api.urls
_own = [
    path("healthz", health.healthz, name="healthz"),
    path("api/v1/", RedirectView.as_view(pattern_name="durable:api:openapi-view"), name="api-docs"),
]
_unknown = re_path(r"^api/v1/", _no_such_route, name="api-unknown")
_all: list[Any] = [*_own, *_routes, _unknown]
for _route in _all:
    _route.callback = _as_api_view(_route.callback)

urlpatterns = [*_own, path("api/v1/", (_routes, _app, _namespace)), _unknown]
