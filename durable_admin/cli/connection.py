"""Choosing between a server and the local database."""

import json
import os
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from durable_admin import project
from durable_admin.client import ApiError, Client
from executions.conf import environment

_VARIABLES = ("DURABLE_URL", "DURABLE_TOKEN")


class ExactClient(Client):
    """It rounds no number of a payload."""

    def _decode(self, content: bytes) -> Any:
        return json.loads(content, parse_float=Decimal)


class LocalClient(ExactClient):
    def __init__(self) -> None:
        self._in_process = import_module("executions.api.in_process")

    def _send(self, method: str, target: str, data: bytes | None, wait: float) -> bytes:
        reply = self._in_process.send(method, target, data or b"")
        if reply.status_code >= 400:
            problem = json.loads(reply.content)
            raise ApiError(problem["detail"], reply.status_code, problem["code"])
        return reply.content


def mentions_a_server() -> bool:
    return any(map(environment, _VARIABLES))


def connect() -> Client:
    if not mentions_a_server():
        return _local()
    if not all(map(environment, _VARIABLES)):
        raise ImproperlyConfigured(
            "Set both DURABLE_URL and DURABLE_TOKEN to use a server, or neither to use the local database."
        )
    try:
        return ExactClient()
    except ValueError as error:
        raise ImproperlyConfigured(f"DURABLE_URL: {error}") from None


def _local() -> Client:
    _require_a_database()
    project.set_up_django()
    try:
        import_module("executions.server.startup").prepare()
    except import_module("executions.database.outages").OUTAGE as error:
        raise ImproperlyConfigured(f"Cannot use the database: {error}") from None
    return LocalClient()


def _require_a_database() -> None:
    """In the wrong folder, a new and empty database would answer that there are no executions."""
    if settings.configured or environment("DATABASE_URL"):
        return
    if os.environ.get("DJANGO_SETTINGS_MODULE", project.SETTINGS) != project.SETTINGS:
        return
    project.refuse_inside_a_project(manage_has_it=False)
    folder = Path(environment("DURABLE_DATA_DIR") or ".durable").expanduser().resolve()
    if not (folder / "durable.sqlite3").exists():
        raise ImproperlyConfigured(
            f"There is no database in {folder}. Run this where `up` runs, set DURABLE_DATA_DIR or DATABASE_URL, or "
            "name a server with DURABLE_URL and DURABLE_TOKEN."
        )
