"""The table of commands, `--help`, and the exit code of each kind of refusal."""

import io
import os
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import NamedTuple

from django.core.exceptions import ImproperlyConfigured
from django.core.management import get_commands

from durable_admin.cli import connection, control, describe, listing, tail, terminal
from durable_admin.client import ApiError, Client
from executions.errors import Refused
from executions.management import arguments, exit_codes


class Command(NamedTuple):
    line: str
    run: Callable[[Client, Namespace], int | None]
    add_arguments: Callable[[ArgumentParser], None] = lambda parser: None
    target: str | None = "an execution's id, name or ARN"


_REQUEST = "a callback's id, or the id or name of an execution that waits for one answer"
OPERATOR_COMMANDS = {
    "start": Command("Start an execution", control.start, arguments.add_start_arguments, None),
    "list": Command("List executions, newest first", listing.list_executions, listing.add_list_arguments, None),
    "describe": Command("Show an execution and draw its timeline", describe.describe, describe.add_arguments),
    "tail": Command("Follow an execution's operations and logs until it ends", tail.tail),
    "stop": Command("Stop an execution at once, undoing nothing", control.stop, control.add_stop_arguments),
    "cancel": Command("Cancel an execution and run its undos", control.cancel, control.add_cancel_arguments),
    "retry": Command("Retry an execution from where it failed", control.retry, control.add_retry_arguments),
    "signal": Command("Send a signal to an execution", control.signal, control.add_signal_arguments),
    "approvals": Command("List the approvals that wait", listing.list_approvals, listing.add_shared_arguments, None),
    "approve": Command("Approve a request", control.approve, control.add_approve_arguments, _REQUEST),
    "reject": Command("Reject a request", control.reject, control.add_reject_arguments, _REQUEST),
}
SERVICE_COMMANDS = {
    "up": "Run the web server, a worker and the scheduler",
    "web": "Run only the dashboard and the APIs",
    "worker": "Run only a worker",
    "scheduler": "Run only the scheduler",
    "create_key": "Create an API key",
    "check_replay": "Check that new code can replay the recorded executions",
    "check_health": "Check that a worker or scheduler on this host is alive",
    "purge": "Delete what is past retention",
    "encrypt": "Encrypt existing rows, or move them to a new encryption key",
    "fill_scratch": "Fill an empty database with made-up executions",
}


def print_help() -> None:
    print("usage: durable-admin COMMAND [OPTIONS]")
    operating = {name: command.line for name, command in OPERATOR_COMMANDS.items()}
    for heading, lines in (("See and control executions", operating), ("Run the service", SERVICE_COMMANDS)):
        print(f"\n{heading}:", *(f"  {name:14}{line}" for name, line in lines.items()), sep="\n")
    print("\nThe first group uses the local database, or the server in DURABLE_URL with the")
    print("API key in DURABLE_TOKEN.")
    print("`durable-admin COMMAND --help` lists a command's options.\n\nDjango's commands work too, among them:")
    django = sorted({"changepassword", "createsuperuser", *get_commands()} - {*operating, *SERVICE_COMMANDS})
    print(textwrap.fill(", ".join(django), 79, initial_indent="  ", subsequent_indent="  "))


def runs_here(name: str) -> bool:
    """On the local database `start` is a Django command, so that a host project's `manage.py` has it."""
    return connection.mentions_a_server() if name == "start" else name in OPERATOR_COMMANDS


def _parser(name: str) -> ArgumentParser:
    command = OPERATOR_COMMANDS[name]
    parser = ArgumentParser(f"durable-admin {name}", description=f"{command.line}.", allow_abbrev=False)
    if command.target:
        parser.add_argument("execution", metavar="ID_OR_NAME", help=command.target)
        parser.add_argument("--function", help="needed if several functions have an execution of this name")
    command.add_arguments(parser)
    if name != "start":
        parser.add_argument("--json", action="store_true", help="print JSON, for a script")
    return parser


def _exit_code(error: Exception) -> int:
    if not isinstance(error, ApiError):
        return exit_codes.for_error(error)
    # A 404 from some other web server must not tell a script that the execution does not exist.
    return exit_codes.for_status(None if error.code == "UnexpectedReply" else error.status)


def run(name: str, given: list[str]) -> int:
    options = _parser(name).parse_args(given)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return OPERATOR_COMMANDS[name].run(connection.connect(), options) or 0
    except (ApiError, Refused, ImproperlyConfigured) as error:
        # Only our own refusals have more than one line.
        terminal.note(f"durable-admin: {terminal.plain(error) if isinstance(error, ApiError) else error}")
        return _exit_code(error)
    except KeyboardInterrupt:
        return exit_codes.INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return exit_codes.BROKEN_PIPE
