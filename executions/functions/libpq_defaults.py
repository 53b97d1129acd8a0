"""Keeping a handler's PG* variables away from the engine's connections.

libpq reads them at every connect, for each parameter that it is not given, and the handler's own connections need
them. So before a handler is loaded, the engine's settings get every such parameter spelled out.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connections
from psycopg import pq

from executions.functions.registry import FunctionError

# An empty value means "not set", except for these, where libpq or psycopg needs its default by name.
_DEFAULTS = {
    "connect_timeout": "0",
    "require_auth": "!sspi",  # an empty list would allow no method; this allows all but a Windows one
    "sslcertmode": "allow",
    "min_protocol_version": "3.0",
    "max_protocol_version": "3.0",
}
# No parameter overrides these two.
_UNPINNABLE = {"PGSERVICE": "service='…'", "PGDATESTYLE": "options='-c DateStyle=…'"}


@contextmanager
def pinned() -> Iterator[None]:
    """Around loading a handler."""
    databases = [database.settings_dict for database in connections.all() if database.vendor == "postgresql"]
    for database in databases:
        _pin(database)
    before = {variable: os.environ.get(variable) for variable in _UNPINNABLE}
    yield
    for variable, argument in _UNPINNABLE.items():
        if databases and os.environ.get(variable) != before[variable]:
            raise FunctionError(
                f"It sets {variable}, which would change the worker's own connection to PostgreSQL. "
                f"Pass {argument} where the handler connects instead."
            )


def _pin(database: dict[str, Any]) -> None:
    options = database["OPTIONS"]
    given = {"service", "dbname" if database["NAME"] else ""}
    for option in _defaults(options.get("service")):
        if option.envvar and (keyword := option.keyword.decode()) not in given:
            options.setdefault(keyword, os.fsdecode(option.val or b"") or _DEFAULTS.get(keyword, ""))


def _defaults(service: str | None) -> list[pq.ConninfoOption]:
    """What libpq would use now. It takes a service's values into account only when the variable names it."""
    if not service:
        return pq.Conninfo.get_defaults()
    before = os.environ.pop("PGSERVICE", None)
    os.environ["PGSERVICE"] = service
    try:
        return pq.Conninfo.get_defaults()
    finally:
        del os.environ["PGSERVICE"]
        if before is not None:
            os.environ["PGSERVICE"] = before
