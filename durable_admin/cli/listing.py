"""`list` and `approvals`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from itertools import islice
from typing import Any

from durable_admin.cli import finding, terminal
from durable_admin.client import Client, Record

_LARGEST_PAGE = 1000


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
            terminal.status(each["status"]),
            terminal.local_time(each["started_at"]),
            terminal.took(each),
            terminal.text(" ".join(filter(None, (each["step"], each["error_type"]))), most=80),
        )
        for each in found
    ]
    headers = ("Id", "Function", "Name", "Status", "Started", "Took", "At")
    _show(options, found, more, headers, rows, "No executions match.")


def list_approvals(client: Client, options: Namespace) -> None:
    found, more = _first(client, "/callbacks", options.limit, kind="approval", function=options.function)
    rows = [
        (
            each["id"],
            terminal.text(finding.describe_callback(each), most=200),
            each["approval"]["group"],
            terminal.local_time(each["closes_at"]),
        )
        for each in found
    ]
    _show(options, found, more, ("Id", "Request", "Group", "Closes"), rows, "No approvals are waiting.")


def _first(client: Client, path: str, count: int, **filters: Any) -> tuple[list[Record], bool]:
    """So many items, and whether there are more."""
    found = list(islice(client.items(path, limit=min(count + 1, _LARGEST_PAGE), **filters), count + 1))
    return found[:count], len(found) > count


def _show(options: Namespace, found: list[Record], more: bool, headers: tuple, rows: list, nothing: str) -> None:
    if options.json:
        terminal.as_json(found)
    elif found:
        terminal.table(headers, rows, whole=("Id",))
    else:
        terminal.note(nothing)
    if more:
        terminal.note(f"These are the first {len(found):,}. Raise --limit to see more.")
