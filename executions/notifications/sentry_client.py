"""The Sentry client that failures are reported through: the project's own, or else one made from `SENTRY_DSN`."""

import logging
import sys
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from executions import conf

if TYPE_CHECKING:
    from sentry_sdk.client import BaseClient

logger = logging.getLogger(__name__)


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


def sends_messages() -> bool:
    return conf.switch("DURABLE_SENTRY_ERROR_TEXT", default=False)


def check() -> None:
    sends_messages()
    if not _of_project():
        _dsn()


@cache
def _dsn() -> str:
    """The variable may be set for a whole cluster, and not with us in mind. So one that we cannot use stops nothing."""
    if (dsn := conf.environment("SENTRY_DSN")) and (problem := _problem_with(dsn)):
        logger.warning("Failures are not reported to Sentry. %s", problem)
        return ""
    return dsn


def _problem_with(dsn: str) -> str:
    if not find_spec("sentry_sdk"):
        return "SENTRY_DSN is set, but Sentry's SDK is not installed. Run: pip install 'durable-admin[sentry]'"
    from sentry_sdk.utils import Dsn

    try:
        Dsn(dsn)
    except ValueError:
        return "SENTRY_DSN must be like https://PUBLIC_KEY@HOST/PROJECT_NUMBER."
    return ""
