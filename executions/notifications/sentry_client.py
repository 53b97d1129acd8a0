"""The Sentry client that failures are reported through: the project's own, or else one made from `SENTRY_DSN`."""

import sys
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from django.core.exceptions import ImproperlyConfigured

from executions import conf

if TYPE_CHECKING:
    from sentry_sdk.client import BaseClient

_SWITCH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def current() -> "BaseClient | None":
    return _of_project() or from_environment()


def _of_project() -> "BaseClient | None":
    if not sys.modules.get("sentry_sdk"):
        return None
    import sentry_sdk

    return client if (client := sentry_sdk.get_client()).is_active() else None


@cache
def from_environment() -> "BaseClient | None":
    """Without integrations, which would report log lines and their local variables too."""
    if not (dsn := _dsn()):
        return None
    import sentry_sdk

    return sentry_sdk.Client(dsn, default_integrations=False, auto_enabling_integrations=False)


def send(client: "BaseClient", event: Any) -> None:
    """With the tags that a project has set, but not its breadcrumbs: those are this process's queries and log lines."""
    import sentry_sdk

    scope = sentry_sdk.Scope()
    scope.update_from_scope(sentry_sdk.get_global_scope())
    scope.update_from_scope(sentry_sdk.get_isolation_scope())
    scope.clear_breadcrumbs()
    client.capture_event(event, scope=scope)


def sends_messages() -> bool:
    typed = conf.text("DURABLE_SENTRY_ERROR_TEXT", "false")
    if typed.lower() not in _SWITCH:
        raise ImproperlyConfigured(f"DURABLE_SENTRY_ERROR_TEXT must be true or false, not {typed!r}")
    return _SWITCH[typed.lower()]


def check() -> None:
    sends_messages()
    if not _of_project():
        _dsn()


def _dsn() -> str:
    if not (dsn := conf.environment("SENTRY_DSN")):
        return ""
    if not find_spec("sentry_sdk"):
        raise ImproperlyConfigured(
            "SENTRY_DSN is set, but Sentry's SDK is not installed. Run: pip install 'durable-admin[sentry]'"
        )
    from sentry_sdk.utils import Dsn

    try:
        Dsn(dsn)
    except ValueError:
        raise ImproperlyConfigured("SENTRY_DSN must be like https://PUBLIC_KEY@HOST/PROJECT_NUMBER.") from None
    return dsn
