"""Django's set-up, for programs that have not done it."""

import os
from importlib import import_module
from pathlib import Path

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connections

from executions.conf import environment

SETTINGS = "durable_admin.settings"


def set_up_django() -> None:
    if not settings.configured:
        if not os.environ.get("DJANGO_SETTINGS_MODULE"):
            refuse_inside_a_project()
            os.environ["DJANGO_SETTINGS_MODULE"] = SETTINGS
        django.setup()


def refuse_inside_a_project(*, manage_has_it: bool = True) -> None:
    """There, a new SQLite database of our own would take work that the project's workers never see."""
    if environment("DATABASE_URL") or environment("DURABLE_DATA_DIR") or Path(".durable/durable.sqlite3").exists():
        return
    for folder in (Path.cwd(), *Path.cwd().parents):
        manage = folder / "manage.py"
        if os.access(manage, os.R_OK) and manage.is_file():
            if b"DJANGO_SETTINGS_MODULE" not in manage.read_bytes():
                return
            how = "run commands with `python manage.py`" if manage_has_it else "add --settings=MODULE"
            raise ImproperlyConfigured(
                f"{folder} is a Django project, and nothing says which database to use. For the project's own, {how}, "
                "or set DJANGO_SETTINGS_MODULE to its settings. For a separate one, set DURABLE_DATA_DIR or "
                "DATABASE_URL."
            )


def set_up_for_program() -> None:
    """For a plain program, whose data folder may still be empty. It needs no secret key, so none is checked."""
    if not settings.configured:
        set_up_django()
        if os.environ["DJANGO_SETTINGS_MODULE"] == SETTINGS:
            import_module("executions.server.startup").prepare(check_key=False)
            connections.close_all()  # so that the program may fork
