"""The app's options. Each is a Django setting or, failing that, the environment variable of the same name."""

import os
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

# The PostgreSQL driver's options, where the settings do not give others.
POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    # Of several hosts, take the primary. A read-only server counts as an absent one.
    "target_session_attrs": "read-write",
    # A server that has vanished without closing an idle connection is noticed in 20 s, not in a quarter of an hour.
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 20_000,
}
_SWITCH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def environment(name: str) -> str:
    return os.environ.get(name, "").strip()


def text(name: str, default: str = "") -> str:
    return str(getattr(settings, name, "") or environment(name) or default)


def number(name: str, default: int) -> int:
    value = text(name, str(default))
    if not value.isdecimal() or int(value) < 1:
        raise ImproperlyConfigured(f"{name} must be a whole number above 0, not {value!r}")
    return int(value)


def switch(name: str, *, default: bool) -> bool:
    given = getattr(settings, name, "")
    return true_or_false(name, environment(name) if given in ("", None) else str(given), default=default)


def true_or_false(name: str, typed: str, *, default: bool) -> bool:
    if typed and typed.strip().lower() not in _SWITCH:
        raise ImproperlyConfigured(f"{name} must be true or false, not {typed!r}")
    return _SWITCH.get(typed.strip().lower(), default)


def items(name: str) -> list[str]:
    """A list in the settings, or comma-separated text."""
    value = getattr(settings, name, None) or environment(name)
    parts = value.split(",") if isinstance(value, str) else map(str, value)
    return [part.strip() for part in parts if part.strip()]


def data_dir() -> Path:
    folder = Path(text("DURABLE_DATA_DIR", ".durable")).expanduser().resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def broker_url() -> str:
    """Empty for the embedded queue."""
    return text("DURABLE_BROKER_URL") or text("REDIS_URL")


def sandbox_memory_mb() -> int:
    return number("DURABLE_SANDBOX_MEMORY_MB", 2048)


def region() -> str:
    return text("DURABLE_REGION", "us-east-1")


def account() -> str:
    return text("DURABLE_ACCOUNT", "123456789012")


def function_arn(name: str, qualifier: str = "") -> str:
    return f"arn:aws:lambda:{region()}:{account()}:function:{name}" + (f":{qualifier}" if qualifier else "")
