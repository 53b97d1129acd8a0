"""The `durable-admin` command, and Django's set-up for programs that have not done it."""

import os
import sys

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

SETTINGS = "durable_admin.settings"


def set_up_django() -> None:
    if not settings.configured:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", SETTINGS)
        django.setup()


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", SETTINGS)
    try:
        set_up_django()
        execute_from_command_line()
    except ImproperlyConfigured as error:
        sys.exit(f"durable-admin: {error}")
