"""The stand-alone product's database settings, from DATABASE_URL."""

import os
import re
from pathlib import Path
from typing import Any

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

from durable_admin import data_folder
from executions.conf import POSTGRES_OPTIONS, environment

_SEVERAL_HOSTS = re.compile(r"(?P<before>postgres(?:ql)?://(?:[^/?]*@)?)(?P<hosts>[^/?@]*,[^/?@]*)(?P<after>[/?].*|)")


def settings(data_dir: Path) -> dict[str, Any]:
    database: dict[str, Any]
    if url := environment("DATABASE_URL"):
        try:
            database = _parse(url)
        except ValueError as error:
            raise ImproperlyConfigured(f"DATABASE_URL is not a database URL: {error}") from None
    else:
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(data_folder.sqlite_file(data_dir))}
    options: dict[str, Any]
    if database["ENGINE"].endswith("sqlite3"):
        if database["NAME"] in ("", ":memory:"):
            raise ImproperlyConfigured("DATABASE_URL must name a file, as in sqlite:////var/lib/durable.sqlite3")
        database["NAME"] = os.path.abspath(database["NAME"])  # a handler may change the working folder
        pragmas = "PRAGMA synchronous=FULL; PRAGMA secure_delete=ON"
        options = {"transaction_mode": "IMMEDIATE", "timeout": 120, "init_command": pragmas}
    elif database["ENGINE"].endswith("postgresql"):
        options = {"prepare_threshold": 2, **POSTGRES_OPTIONS}
    else:
        raise ImproperlyConfigured("DATABASE_URL must start with postgres:// or sqlite://")
    return database | {"OPTIONS": options | database.get("OPTIONS", {})}


def _parse(url: str) -> dict[str, Any]:
    """libpq's URLs may list several hosts, which dj-database-url cannot read."""
    if not (match := _SEVERAL_HOSTS.fullmatch(url)):
        return dict(dj_database_url.parse(url))
    servers = [dj_database_url.parse(f"postgres://{host.strip()}") for host in match["hosts"].split(",")]
    listed = {part: ",".join(str(server.get(part)) for server in servers) for part in ("HOST", "PORT")}
    return {**dj_database_url.parse(match["before"] + match["after"]), **listed}
