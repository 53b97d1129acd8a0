"""The functions that DURABLE_FUNCTIONS and DURABLE_TEMPLATES name, for a start that comes before any worker has run."""

import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import cache
from typing import Any, TypeVar

from executions import conf
from executions.auth.principal import Permission, Principal
from executions.engine import functions
from executions.engine.starting import inputs
from executions.engine.starting.start import Started
from executions.errors import NotFound
from executions.functions import catalog, sam, sources
from executions.functions.registry import FunctionError, Spec
from executions.services import actions
from executions.worker.sandboxes import Sandboxes

logger = logging.getLogger(__name__)
T = TypeVar("T")
Places = Iterable[Iterable[str | None]]
_loading = threading.Lock()


def registering(reference: str, attempt: Callable[[], T]) -> T:
    """Call `attempt`. If the database does not know the function and the settings do, register it and call again."""
    try:
        return attempt()
    except NotFound:
        name = functions.split(reference)[0]
        with _loading:
            specs = _specs(tuple(conf.items("DURABLE_FUNCTIONS")), tuple(conf.items("DURABLE_TEMPLATES")))
        if not (wanted := [spec for spec in specs if spec.name == name]):
            raise
    catalog.publish_if_new(wanted)
    return attempt()


def checked_start(who: Principal, function: str, input: str | None, decimals: Places = (), **options: Any) -> Started:
    """`decimals` are the places where a Python caller's input holds a Decimal."""

    def attempt() -> Started:
        who.require(Permission.OPERATE, functions.split(function)[0])
        inputs.check_decimals(function, decimals)
        return actions.start(who, function, input, **options)

    return registering(function, attempt)


def start(who: Principal, function: str, input: str | None, **options: Any) -> Started:
    """`checked_start` for a web server, which in a host project has loaded no function. Only its log sees the code."""
    try:
        return checked_start(who, function, input, **options)
    except FunctionError as error:
        logger.error("%s", error)
        message = f"No worker has registered {function!r}, and this server could not load its code. Its log says why."
        raise NotFound(message) from None


@cache
def _specs(targets: tuple[str, ...], templates: tuple[str, ...]) -> list[Spec]:
    """Loaded in a sandbox, since a template's handler changes the folder and environment of its process."""
    where: list[sources.Source] = [*map(sources.code, targets)]
    for template in templates:
        where += sam.sources(template, {})
    if not where:
        return []
    with closing(Sandboxes()) as sandboxes:
        return [function.spec for function in sandboxes.discover(where).values()]
