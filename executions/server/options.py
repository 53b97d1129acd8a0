"""Checking at start-up the options that would otherwise fail later, in some background thread."""

import os
from urllib.parse import parse_qsl, urlsplit

from django.core.exceptions import ImproperlyConfigured

from executions import conf
from executions.notifications import destinations, sentry_client
from executions.tracing import links as trace_links
from executions.tracing import providers

_NUMBERS = ("DURABLE_SANDBOX_MEMORY_MB", "DURABLE_STEP_CONNECTIONS", "DURABLE_WEB_CONNECTIONS")
_CERTIFICATE_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_VERIFY_MODES = ("required", "optional", "none", "CERT_REQUIRED", "CERT_OPTIONAL", "CERT_NONE")


def check() -> None:
    for name in _NUMBERS:
        conf.number(name, 1)
    if url := conf.broker_url():
        _check_broker("DURABLE_BROKER_URL" if conf.text("DURABLE_BROKER_URL") else "REDIS_URL", url)
    destinations.check()
    providers.check()
    trace_links.pattern()
    sentry_client.check()


def _check_broker(name: str, url: str) -> None:
    if not _is_redis(url):
        raise ImproperlyConfigured(f"{name} must be like redis://:password@host:6379/0, or rediss://… for TLS.")
    for option, value in parse_qsl(urlsplit(url).query):
        if option in _CERTIFICATE_FILES and not os.path.isfile(value):
            raise ImproperlyConfigured(f"{name} has {option}={value}, but there is no such file.")
        if option == "ssl_cert_reqs" and value not in _VERIFY_MODES:
            raise ImproperlyConfigured(f"{name} has ssl_cert_reqs={value}. It must be required or none.")


def _is_redis(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme == "redis+socket" or (parts.scheme in ("redis", "rediss") and parts.port != 0)
    except ValueError:  # the port is not a number, often because the password holds a / or #
        return False
