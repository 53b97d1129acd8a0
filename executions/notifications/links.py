"""The addresses by which people reach the pages, for code that has no request to take them from."""

from urllib.parse import urlsplit

from django.conf import settings
from django.urls import get_script_prefix

from executions import conf

# For links that are needed even without a public URL. The scheduler sets it to the address that `up` serves.
local_origin = "http://127.0.0.1:8000"


def sub_path() -> str:
    """What the site is served under, such as "/durable", or else nothing."""
    return f"/{(settings.FORCE_SCRIPT_NAME or conf.environment('SCRIPT_NAME')).strip('/')}".rstrip("/")


def absolute(path: str, default_origin: str = "") -> str:
    """`path` comes from `reverse()`. The result is empty if there is neither a public URL nor a default."""
    base = conf.text("DURABLE_PUBLIC_URL", default_origin).rstrip("/")
    if base and not urlsplit(base).path:
        base += sub_path()
    # `reverse()` knows of the sub-path on some threads only.
    return base and f"{base}/{path.removeprefix(get_script_prefix())}"
