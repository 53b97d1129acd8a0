"""Checking at start-up the options that would otherwise fail later, in some background thread."""

from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from executions import conf
from executions.notifications import webhook_target

_NUMBERS = ("DURABLE_SANDBOX_MEMORY_MB", "DURABLE_STEP_CONNECTIONS", "DURABLE_WEB_CONNECTIONS")


def check() -> None:
    for name in _NUMBERS:
        conf.number(name, 1)
    if (url := conf.broker_url()) and not _is_redis(url):
        name = "DURABLE_BROKER_URL" if conf.text("DURABLE_BROKER_URL") else "REDIS_URL"
        raise ImproperlyConfigured(f"{name} must be like redis://:password@host:6379/0, or rediss://… for TLS.")
    webhook_target.configured()


def _is_redis(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme == "redis+socket" or (parts.scheme in ("redis", "rediss") and parts.port != 0)
    except ValueError:  # the port is not a number, often because the password holds a / or #
        return False
