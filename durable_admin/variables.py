"""Reading the environment variables that shape the settings, as people type them."""

from urllib.parse import SplitResult, urlsplit

from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port

from executions.conf import environment

_SWITCH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def choice(name: str, default: str, *others: str) -> str:
    typed = environment(name) or default
    for allowed in (default, *others):
        if typed.lower() == allowed.lower():
            return allowed
    raise ImproperlyConfigured(f"{name} must be one of {', '.join((default, *others))}, not {typed!r}")


def switch(name: str, *, default: bool) -> bool:
    typed = environment(name) or str(default)
    if typed.lower() not in _SWITCH:
        raise ImproperlyConfigured(f"{name} must be true or false, not {typed!r}")
    return _SWITCH[typed.lower()]


def hosts(name: str) -> list[str]:
    """Host names, each of which may have been typed with its scheme and port."""
    found = []
    for typed in environment(name).replace(",", " ").split():
        host = typed.rpartition("://")[2].partition("/")[0].removeprefix("*") or "*"
        if host != "*" and not (host := split_domain_port(host)[0]):
            raise ImproperlyConfigured(f"{name} holds {typed!r}, which is not a host name")
        found.append(host)
    return found


def public_url() -> SplitResult | None:
    if not (typed := environment("DURABLE_PUBLIC_URL")):
        return None
    url = urlsplit(typed)
    if url.scheme not in ("http", "https") or not url.hostname or url.path.strip("/") or url.query:
        raise ImproperlyConfigured(f"DURABLE_PUBLIC_URL must be like https://durable.example.com, not {typed!r}")
    return url
