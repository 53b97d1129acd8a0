"""The addresses by which people reach the pages, for code that has no request to take them from."""

import logging
from urllib.parse import urlencode, urlsplit

from django.conf import settings
from django.urls import NoReverseMatch, get_script_prefix, reverse

from executions import conf

logger = logging.getLogger(__name__)
# For links that are needed even without a public URL. The scheduler sets it if the web server is ours.
local_origin = ""


def check() -> None:
    if (typed := conf.text("DURABLE_PUBLIC_URL").strip()) and not typed.lower().startswith(("http://", "https://")):
        logger.warning("Links will not work: DURABLE_PUBLIC_URL must be like https://example.com, not %r.", typed)


def sub_path() -> str:
    """What the site is served under, such as "/durable", or else nothing."""
    return f"/{(settings.FORCE_SCRIPT_NAME or conf.environment('SCRIPT_NAME')).strip('/')}".rstrip("/")


def page(route: str, *arguments: object, **query: str) -> str:
    """Its path. Empty in a project that runs the engine without the pages, or has no URLs at all."""
    if not getattr(settings, "ROOT_URLCONF", None):
        return ""
    try:
        return f"{reverse(f'durable:{route}', args=arguments)}?{urlencode(query)}".removesuffix("?")
    except NoReverseMatch:
        return ""


def load_urls() -> None:
    """Call it before taking a lock: the first link imports all of a project's views, which can take seconds."""
    page("overview")


def absolute(path: str, default_origin: str = "") -> str:
    """`path` comes from `reverse()`. The result is empty if there is neither a public URL nor a default."""
    base = conf.text("DURABLE_PUBLIC_URL", default_origin).strip().rstrip("/")
    if not base:
        return ""
    # In a host project, the public URL may be the site's, or go on to where the project includes our URLs.
    included_at = f"/{_without_sub_path(page('overview'))}".rstrip("/")
    if (given := urlsplit(base).path) != sub_path() and given.endswith(included_at):
        base = base.removesuffix(included_at)
    if not urlsplit(base).path:
        base += sub_path()
    return f"{base}/{_without_sub_path(path)}"


def for_people(path: str) -> str:
    """Where the site's address is not known, the path alone is of more use than a guess."""
    return absolute(path, local_origin) or f"{sub_path()}/{_without_sub_path(path)}"


def _without_sub_path(path: str) -> str:
    """`reverse()` knows of the sub-path on some threads only."""
    return path.removeprefix(get_script_prefix())
