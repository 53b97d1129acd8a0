"""The functions that DURABLE_FUNCTIONS and DURABLE_TEMPLATES name, for a start that comes before any worker has run."""

import threading
from collections.abc import Callable
from contextlib import closing
from functools import cache
from typing import TypeVar

from executions import conf
from executions.engine import functions
from executions.errors import NotFound
from executions.functions import catalog, sam, sources
from executions.functions.registry import Spec
from executions.worker.sandboxes import Sandboxes

T = TypeVar("T")
_loading = threading.Lock()


def registering(reference: str, start: Callable[[], T]) -> T:
    """Call `start`. If the database does not know the function and the settings do, register it and call again."""
    try:
        return start()
    except NotFound:
        name = functions.split(reference)[0]
        with _loading:
            specs = _specs(tuple(conf.items("DURABLE_FUNCTIONS")), tuple(conf.items("DURABLE_TEMPLATES")))
        if not (wanted := [spec for spec in specs if spec.name == name]):
            raise
    catalog.publish_if_new(wanted)
    return start()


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
