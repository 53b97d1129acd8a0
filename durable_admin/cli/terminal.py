"""Printing. Whatever a user or a handler wrote is shown as text, never as an escape sequence or markup."""

import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from executions.formats import durations, exact_json, payloads

_COLORS = {
    "SUCCEEDED": "green",
    "FAILED": "red",
    "TIMED_OUT": "red",
    "RUNNING": "blue",
    "STARTED": "blue",
    "PENDING": "yellow",
    "READY": "yellow",
}
_PIPE_WIDTH = 100_000  # so that nothing is wrapped or left out on its way to `grep`


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which from `tail` means that the execution failed."""
        raise BrokenPipeError


def console() -> Console:
    return _Console(highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)


def plain(value: Any, most: int | None = None) -> str:
    """One line. A character that a terminal could act on, or that reorders text, is written as its escape."""
    whole = "" if value is None else str(value)
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in whole[:most])
    return shown if most is None or len(whole) <= most else f"{shown}..."


def text(value: Any, style: str = "", most: int | None = None) -> Text:
    return Text(plain(value, most), style)


def payload(value: Any, most: int = 500) -> Text:
    return text(payloads.dump(value), most=most)


def color(status: str) -> str:
    return _COLORS.get(status, "")


def status(word: str) -> Text:
    return text(word.replace("_", " ").capitalize(), color(word))


def error(found: dict[str, Any]) -> Text:
    return text(": ".join(filter(None, (found["type"], found["message"]))), "red", 1000)


def outcome(execution: dict[str, Any], *before: Text) -> None:
    word, explanation = status(execution["status"]), execution["explanation"]
    rest = explanation.removeprefix(word.plain) if explanation.startswith(word.plain) else f" - {explanation}"
    _print_wrapped(Text(" ").join([*before, Text.assemble(word, text(rest))]))


def moment(written: str | None) -> datetime:
    """Now, for what has not ended."""
    return datetime.fromisoformat(written) if written else datetime.now(UTC)


def local_time(written: str | None, layout: str = "%Y-%m-%d %H:%M:%S") -> str:
    return moment(written).astimezone().strftime(layout) if written else ""


def took(record: dict[str, Any]) -> str:
    return durations.spoken(moment(record["ended_at"]) - moment(record["started_at"]))


def line(*parts: Text | str) -> None:
    joined = Text(" ").join(part if isinstance(part, Text) else text(part) for part in parts)
    joined.rstrip()
    console().print(joined, soft_wrap=True)


def paragraph(words: str) -> None:
    _print_wrapped(text(words))


def facts(rows: Iterable[tuple[str, Text | str]]) -> None:
    grid = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in rows:
        grid.add_row(name, value if isinstance(value, Text) else text(value))
    _print_wrapped(grid)


def _print_wrapped(content: Text | Table) -> None:
    out = console()
    for segments in out.render_lines(content, pad=False):
        joined = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        joined.rstrip()
        out.print(joined, soft_wrap=True)


def note(words: str) -> None:
    """To standard error, so that it stays out of a pipe."""
    print(*map(plain, words.split("\n")), sep="\n", file=sys.stderr)


def as_json(value: Any) -> None:
    print(exact_json.in_ascii(payloads.dump(value)), flush=True)
