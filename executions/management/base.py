"""What the commands share."""

import os
import signal
import threading
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError

from executions import conf, processes
from executions.database import connections
from executions.database.outages import OUTAGE
from executions.errors import Refused
from executions.functions import sam, sources
from executions.functions.registry import FunctionError
from executions.functions.sources import Source
from executions.server import checks, demo, startup


class ProductCommand(BaseCommand):
    """Runs on a prepared database, and reports a refusal as a message rather than a traceback."""

    requires_system_checks: list[str] = []
    migrates = False
    serves_pages = False

    def prepare(self, options: dict[str, Any]) -> None:
        startup.prepare(migrate=self.migrates)

    def execute(self, *arguments: Any, **options: Any) -> Any:
        try:
            self.prepare(options)
            if self.serves_pages:
                checks.require(checks.PAGES)
            return super().execute(*arguments, **options)
        except (Refused, FunctionError, ImproperlyConfigured) as error:
            raise CommandError(str(error)) from None
        except OUTAGE as error:
            raise CommandError(f"Cannot use the database: {error}") from error


def add_source_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--functions",
        action="append",
        default=[],
        metavar="MODULE_OR_FILE",
        help="code that registers functions; may be repeated (default: DURABLE_FUNCTIONS)",
    )
    parser.add_argument(
        "--template",
        action="append",
        default=[],
        metavar="FILE",
        help="a SAM template whose Python functions to load; may be repeated (default: DURABLE_TEMPLATES)",
    )
    parser.add_argument(
        "--parameter",
        action="append",
        default=[],
        type=_assignment,
        metavar="NAME=VALUE",
        help="a template parameter's value, in place of its default; may be repeated",
    )
    parser.add_argument("--demo", action="store_true", help="load the example functions")


def sources_of(options: dict[str, Any]) -> list[Source]:
    targets = options["functions"] or conf.items("DURABLE_FUNCTIONS")
    found: list[Source] = [*map(sources.code, dict.fromkeys(targets + demo.MODULES * options["demo"]))]
    parameters = dict(assignment.split("=", 1) for assignment in options["parameter"])
    for template in dict.fromkeys(options["template"] or conf.items("DURABLE_TEMPLATES")):
        found += sam.sources(template, parameters)
    return found


def _assignment(text: str) -> str:
    if "=" not in text:
        raise ArgumentTypeError(f"must be written NAME=VALUE, not {text!r}")
    return text.lstrip()


def _between(lowest: int, highest: int) -> Any:
    def number(text: str) -> int:
        if not text.strip().isdecimal() or not lowest <= int(text) <= highest:
            raise ArgumentTypeError(f"must be a whole number from {lowest} to {highest}, not {text!r}")
        return int(text)

    return number


def _ceiling(text: str) -> int | None:
    """Empty means none, so that a variable that is not set can stand there."""
    return _between(1, 100_000)(text) if text.strip() else None


class RoleCommand(ProductCommand):
    """`up` and the three roles, which all take the same options."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="address that the web server binds (default: loopback)")
        parser.add_argument("--port", type=_between(1, 65535), default=8000)
        parser.add_argument(
            "--concurrency",
            type=_ceiling,
            help="the most invocations that a worker runs at once (default: as many as its CPU and memory allow)",
        )
        add_source_arguments(parser)

    def execute(self, *arguments: Any, **options: Any) -> Any:
        processes.watch_lifeline()
        connections.configure_for_role()
        return super().execute(*arguments, **options)


def role_arguments(options: dict[str, Any]) -> list[str]:
    """The options again, as a command line for a child process."""
    arguments = [f"--{name}={options[name]}" for name in ("host", "port", "concurrency") if options[name]]
    arguments += [f"--{name}={value}" for name in ("functions", "template", "parameter") for value in options[name]]
    return arguments + ["--demo"] * options["demo"]


def stop_signal() -> threading.Event:
    """Set by SIGINT or SIGTERM. A second Ctrl-C exits at once."""
    stop = threading.Event()

    def on_signal(number: int, _: Any) -> None:
        if stop.is_set() and number == signal.SIGINT:
            os._exit(130)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return stop
