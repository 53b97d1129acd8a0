"""Requests that did not come through the TLS proxy: health checks, and plain HTTP to loopback or an internal name.

Django can exempt only paths from its redirect to HTTPS. So these two stand on either side of its SecurityMiddleware.
"""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port, validate_host

Next = Callable[[HttpRequest], HttpResponse]


def _is_internal(request: HttpRequest) -> bool:
    host, _ = split_domain_port(request.META.get("HTTP_HOST", ""))
    proxied = "HTTP_X_FORWARDED_PROTO" in request.META or "HTTP_X_FORWARDED_FOR" in request.META
    return not proxied and validate_host(host, settings.DURABLE_INTERNAL_HOSTS)


def before_security(get_response: Next) -> Next:
    def middleware(request: HttpRequest) -> HttpResponse:
        probe = request.path_info == "/healthz"
        if probe:
            request.META["HTTP_HOST"] = "localhost"  # a load balancer asks by an address that nobody can list
        if not settings.SECURE_SSL_REDIRECT or not (probe or _is_internal(request)):
            return get_response(request)
        vars(request)["is_secure"] = lambda: True
        response = get_response(request)
        for cookie in response.cookies.values():
            cookie["secure"] = ""
        return response

    return middleware


def after_security(get_response: Next) -> Next:
    def middleware(request: HttpRequest) -> HttpResponse:
        vars(request).pop("is_secure", None)
        return get_response(request)

    return middleware
