"""The `durable-admin` command."""

import os
import sys
from argparse import ArgumentParser
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, handle_default_options

from durable_admin.project import SETTINGS, set_up_django
from executions.management import exit_codes

_ROLES = ("up", "web", "worker", "scheduler")  # these start without loading the operator's commands


def main() -> None:
    # Django reads these two options itself, but only after the set-up below would have chosen the settings.
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--settings")
    parser.add_argument("--pythonpath")
    options, rest = parser.parse_known_args()
    handle_default_options(options)
    if os.environ.get("DJANGO_SETTINGS_MODULE", SETTINGS) != SETTINGS:
        sys.path.append(os.getcwd())  # where `manage.py` would find a project's settings
    if not rest or rest[0] not in _ROLES:
        _run_if_ours(rest)
    try:
        set_up_django()
        execute_from_command_line()
    except ImproperlyConfigured as error:
        print(f"durable-admin: {error}", file=sys.stderr)
        sys.exit(exit_codes.UNAVAILABLE if rest[:1] == ["start"] else 1)


def _run_if_ours(arguments: list[str]) -> None:
    commands = import_module("durable_admin.cli.commands")
    if arguments in ([], ["-h"], ["--help"], ["help"]):
        sys.exit(commands.print_help())
    name, *given = [arguments[1], "--help"] if arguments[0] == "help" else arguments
    if commands.runs_here(name):
        sys.exit(commands.run(name, given))
