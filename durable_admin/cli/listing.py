"""`list` and `approvals`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from durable_admin.cli import finding, tables, terminal
from durable_admin.cli.tables import Column
from durable_admin.client import Client, Record
from executions.formats import durations

_LARGEST_PAGE = 1000
_EXECUTIONS = (
    Column("Id"),
    Column("Function", 14),
    Column("Name"),
    Column("Name or id"),
    Column("Status"),
    Column("Started"),
    Column("Age"),
    Column("Took"),
    Column("At", 20),
)
_SPARE_OF_EXECUTIONS = (
    ("Name or id", "Age"),
    ("Id", "Name", "Age"),
    ("Id", "Name", "Started", "Took"),
    ("Id", "Name", "Started", "Took", "At"),
)
_APPROVALS = (
    Column("Id"),
    Column("Function", 14),
    Column("Execution"),
    Column("Request", 30),
    Column("Group", 12),
    Column("Closes"),
)
_SPARE_OF_APPROVALS = ((), ("Id",), ("Id", "Function"), ("Id", "Function", "Closes"))


def _count(typed: str) -> int:
    if not typed.strip().isdecimal() or not int(typed):
        raise ArgumentTypeError(f"must be a whole number above 0, not {typed!r}")
    return int(typed)


def add_shared_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--function", help="only this function's")
    parser.add_argument("--limit", type=_count, default=20, help="how many to show (default: 20)")


def add_list_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("search", nargs="?", help="part of a name or an error, or a search field as customer.id=42")
    add_shared_arguments(parser)
    parser.add_argument("--status", action="append", help="such as failed or running; may be repeated")
    parser.add_argument("--waiting-for", metavar="WHAT", help="such as callback, signal, timer or worker")
    parser.add_argument("--since", metavar="TIME", help="started at or after a date, a time or an age such as 24h")
    parser.add_argument("--until", metavar="TIME", help="started before this")
    parser.add_argument("--failing", action="store_const", const="true", help="failed and not handled, or retrying")


def list_executions(client: Client, options: Namespace) -> None:
    names = ("function", "status", "waiting_for", "since", "until", "failing")
    filters = {name: getattr(options, name) for name in names}
    found, more = _first(client, "/executions", options.limit, q=options.search, **filters)
    rows = [
        (
            each["id"],
            each["function"],
            "" if each["name"] == each["id"] else each["name"],
            each["name"],
            terminal.status(each["status"]),
            terminal.local_time(each["started_at"]),
            durations.spoken(terminal.moment(None) - terminal.moment(each["started_at"])),
            terminal.took(each),
            ": ".join(filter(None, (each["step"], (each["error_type"] or "").rpartition(".")[2]))),
        )
        for each in found
    ]
    draw = partial(tables.draw, _EXECUTIONS, rows, spare=_SPARE_OF_EXECUTIONS)
    _show(options, found, more, draw, "No executions match.")


def list_approvals(client: Client, options: Namespace) -> None:
    found, more = _first(client, "/callbacks", options.limit, kind="approval", function=options.function)
    rows = [
        (
            each["id"],
            each["function"],
            each["execution_name"],
            terminal.text(finding.title(each), most=200),
            each["approval"]["group"],
            terminal.local_time(each["closes_at"], "%Y-%m-%d %H:%M"),
        )
        for each in found
    ]
    draw = partial(tables.draw, _APPROVALS, rows, spare=_SPARE_OF_APPROVALS)
    _show(options, found, more, draw, "No approvals are waiting.")


def _first(client: Client, path: str, count: int, **filters: Any) -> tuple[list[Record], bool]:
    """So many items, and whether there are more."""
    found = list(islice(client.items(path, limit=min(count + 1, _LARGEST_PAGE), **filters), count + 1))
    return found[:count], len(found) > count


def _show(options: Namespace, found: list[Record], more: bool, draw: Callable[[], None], nothing: str) -> None:
    if options.json:
        terminal.as_json(found)
    elif found:
        draw()
    else:
        terminal.note(nothing)
    if more:
        terminal.note(f"These are the first {len(found):,}. Raise --limit to see more.")
