"""The `durable-admin` command, and Django's set-up for programs that have not done it."""

import os
import sys
from importlib import import_module

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line
from django.db import connections

SETTINGS = "durable_admin.settings"


def set_up_django() -> None:
    if not settings.configured:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", SETTINGS)
        django.setup()


def set_up_for_program() -> None:
    """For a plain program, whose data folder may still be empty. It needs no secret key, so none is checked."""
    if not settings.configured:
        set_up_django()
        if os.environ["DJANGO_SETTINGS_MODULE"] == SETTINGS:
            import_module("executions.server.startup").prepare(check_key=False)
            connections.close_all()  # so that the program may fork


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", SETTINGS)
    try:
        set_up_django()
        execute_from_command_line()
    except ImproperlyConfigured as error:
        sys.exit(f"durable-admin: {error}")
