"""Reading the environment variables that shape the settings, as people type them."""

import re
from typing import Any
from urllib.parse import SplitResult, urlsplit

from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port

from executions.conf import environment, true_or_false


def choice(name: str, default: str, *others: str) -> str:
    typed = environment(name) or default
    for allowed in (default, *others):
        if typed.lower() == allowed.lower():
            return allowed
    raise ImproperlyConfigured(f"{name} must be one of {', '.join((default, *others))}, not {typed!r}")


def switch(name: str, *, default: bool) -> bool:
    return true_or_false(name, environment(name), default=default)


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
    if url.scheme not in ("http", "https") or not url.hostname or url.query or url.fragment:
        raise ImproperlyConfigured(f"DURABLE_PUBLIC_URL must be like https://durable.example.com, not {typed!r}")
    return url


def sub_path(public: SplitResult | None) -> str:
    """What the product is served under, such as "/durable", or else nothing. Either variable may give it."""
    given = {"SCRIPT_NAME": environment("SCRIPT_NAME"), "DURABLE_PUBLIC_URL": public.path if public else ""}
    for name, path in given.items():
        if not re.fullmatch(r"(/?[\w~-][\w.~-]*+)*/?", path, re.ASCII):
            raise ImproperlyConfigured(f"The path in {name} must be like /durable or /tools/durable, not {path!r}")
    paths = {f"/{path.strip('/')}" for path in given.values()} - {"/"}
    if len(paths) > 1:
        raise ImproperlyConfigured(f"SCRIPT_NAME and DURABLE_PUBLIC_URL name two paths: {' and '.join(sorted(paths))}")
    return paths.pop() if paths else ""


def sign_on_provider() -> dict[str, Any] | None:
    """The fields of `executions.auth.sign_ins.Provider`, or None without single sign-on."""
    required = {part: environment(f"DURABLE_OIDC_{part.upper()}") for part in ("issuer", "client_id", "client_secret")}
    if not any(required.values()):
        return None
    if missing := [f"DURABLE_OIDC_{part.upper()}" for part, value in required.items() if not value]:
        raise ImproperlyConfigured(f"Single sign-on also needs {' and '.join(missing)}")
    hours = environment("DURABLE_OIDC_SESSION_HOURS") or "12"
    if not hours.isdecimal() or not 1 <= int(hours) <= 720:
        raise ImproperlyConfigured(f"DURABLE_OIDC_SESSION_HOURS must be a whole number from 1 to 720, not {hours!r}")
    return required | {
        "issuer": _issuer(required["issuer"]),
        "groups_claim": environment("DURABLE_OIDC_GROUPS_CLAIM") or "groups",
        "admin_group": environment("DURABLE_OIDC_ADMIN_GROUP"),
        "scopes": environment("DURABLE_OIDC_SCOPES").replace(",", " ").split(),
        "session_hours": int(hours),
    }


def _issuer(typed: str) -> str:
    """People often paste the address of the discovery document."""
    issuer = typed.rstrip("/").removesuffix("/.well-known/openid-configuration").rstrip("/")
    # Plain HTTP would expose the client secret, unless the provider is on this machine.
    if not re.fullmatch(r"(https://[^\s/?#@]+|http://(localhost|127\.0\.0\.1|\[::1])(:\d+)?)(/[^\s?#]*)?", issuer):
        raise ImproperlyConfigured(f"DURABLE_OIDC_ISSUER must be like https://login.example.com, not {typed!r}")
    return issuer
