"""The stand-alone product's database settings, from DATABASE_URL."""

import os
from pathlib import Path
from typing import Any

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

from durable_admin import data_folder
from executions.conf import environment


def settings(data_dir: Path) -> dict[str, Any]:
    database: dict[str, Any]
    if url := environment("DATABASE_URL"):
        try:
            database = dict(dj_database_url.parse(url))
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
        # A server that has vanished without closing its connections is noticed in 20 s, not in a quarter of an hour.
        dead_peer = {"keepalives_idle": 10, "keepalives_interval": 2, "tcp_user_timeout": 20_000}
        options = {"prepare_threshold": 2, "connect_timeout": 5, **dead_peer}
    else:
        raise ImproperlyConfigured("DATABASE_URL must start with postgres:// or sqlite://")
    return database | {"OPTIONS": options | database.get("OPTIONS", {})}
