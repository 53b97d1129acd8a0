"""`describe`: an execution's facts and its timeline."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby, islice

from rich.text import Text

from durable_admin.cli import finding, tables, terminal
from durable_admin.cli.tables import Column
from durable_admin.client import Client, Record
from executions.formats import durations

_KEPT_AT_EACH_END = 10  # of one context's operations, and as many again of those that did not succeed
_MOST_CALLBACKS = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="draw every operation of a long execution")


def describe(client: Client, options: Namespace) -> None:
    execution = finding.execution(client, options)
    found = client.items(f"/executions/{execution['id']}/operations", limit=1000)
    if options.json:
        terminal.as_json(execution | {"operations": list(found), "callbacks": list(client.callbacks(execution))})
        return
    operations = [each | {"result": None} for each in found]
    terminal.line(terminal.text(f"{execution['function']} {execution['name']}", "bold"))
    terminal.outcome(execution)
    terminal.line()
    terminal.facts(_facts(execution, list(islice(client.callbacks(execution), _MOST_CALLBACKS))))
    if operations:
        terminal.line()
        _draw(execution, operations, everything=options.all)
    if trace := (execution["error"] or {}).get("stack_trace"):
        terminal.line()
        for line in "\n".join(part.rstrip("\n") for part in trace).split("\n"):
            terminal.line(terminal.text(line, "dim", 500))


def _facts(execution: Record, callbacks: list[Record]) -> Iterator[tuple[str, Text | str]]:
    facts: list[tuple[str, Text | str | None]] = [
        ("Id", execution["id"]),
        ("Version", execution["version"]),
        ("Started", terminal.local_time(execution["started_at"], "%Y-%m-%d %H:%M:%S %Z")),
        ("Took" if execution["ended_at"] else "So far", terminal.took(execution)),
        ("Parent", execution["parent"]),
        ("Continued as", execution["continued_as"]),
        *((field.capitalize(), _payload(execution[field])) for field in ("input", "progress", "result")),
        ("Error", execution["error"] and terminal.error(execution["error"])),
        ("Data", execution["redacted"] and "Hidden from this API key"),
        *(("Waiting for", f"{finding.title(each)} (id {each['id']})") for each in callbacks),
    ]
    return ((name, value) for name, value in facts if value)


def _payload(value: object) -> Text | None:
    return None if value is None else terminal.payload(value)


def _draw(execution: Record, operations: list[Record], *, everything: bool) -> None:
    children = defaultdict(list)
    for operation in operations:
        children[operation["parent"]].append(operation)
    out, began = terminal.console(), terminal.moment(execution["started_at"])
    ended = terminal.moment(execution["ended_at"])
    scale = _Scale(began, ended, width=max(10, min(60, out.width // 2 - 20)), in_ascii=out.options.ascii_only)

    def rows(parent: str | None, indent: str) -> Iterator[tables.Row]:
        siblings = children[parent]
        kept = range(len(siblings)) if everything else _worth_showing(siblings)
        for shown, run in groupby(enumerate(siblings), lambda pair: pair[0] in kept):
            if not shown:
                yield Text(f"{indent}... {len(list(run)):,} more; see --all", "dim")
                continue
            for _, operation in run:
                until = {"ended_at": operation["ended_at"] or execution["ended_at"]}
                name = terminal.text(indent + operation["label"], most=len(indent) + 80)
                yield name, _status(operation, execution), terminal.took(operation | until), scale.bar(operation)
                inside = children[operation["id"]]
                if operation["error"] and operation["status"] != "SUCCEEDED" and not inside:
                    yield Text(f"{indent}  ") + terminal.error(operation["error"])
                if everything or not _is_one_wait(operation) or any(each["error"] for each in inside):
                    yield from rows(operation["id"], f"{indent}  ")

    length = durations.spoken(ended - began)
    axis = "0" + length.rjust(scale.width - 1)
    tables.draw((Column("Operation", 16), Column("Status"), Column("Took"), Column(axis)), rows(None, ""))


def _is_one_wait(operation: Record) -> bool:
    """The SDK builds `wait_for_callback` from a callback and a step, which the handler's author never wrote."""
    return operation["sub_type"] == "WaitForCallback"


def _waits(operation: Record) -> bool:
    return operation["type"] in ("WAIT", "CALLBACK") or _is_one_wait(operation)


def _worth_showing(siblings: list[Record]) -> set[int]:
    count, end = len(siblings), _KEPT_AT_EACH_END
    if count <= 4 * end:
        return set(range(count))
    unusual = [index for index, each in enumerate(siblings) if each["status"] != "SUCCEEDED"]
    return {*range(end), *range(count - end, count), *unusual[:end], *unusual[-end:]}


def _status(operation: Record, execution: Record) -> Text:
    status, attempts = operation["status"], operation["attempt"]
    if operation["ended_at"]:
        shown = terminal.status(status)
    elif operation["abandoned"] or execution["ended_at"]:
        shown = Text("Abandoned" if operation["abandoned"] else "Unfinished")
    else:
        runs = status == "STARTED" and not _waits(operation)
        word = "Running" if runs else "Retrying" if operation["error"] else "Waiting"
        shown = Text(word, terminal.color(status))
    return shown.append(f", {attempts} attempts") if attempts > 1 else shown


class _Scale:
    def __init__(self, began: datetime, ended: datetime, width: int, *, in_ascii: bool) -> None:
        self._began, self._ended, self.width = began, ended, width
        self._work, self._wait = "#-" if in_ascii else "█░"

    def _column(self, moment: datetime) -> float:
        whole = max((self._ended - self._began).total_seconds(), 1e-6)
        return min(max((moment - self._began).total_seconds() / whole, 0), 1) * self.width

    def bar(self, operation: Record) -> Text:
        first = min(int(self._column(terminal.moment(operation["started_at"]))), self.width - 1)
        length = max(1, round(self._column(terminal.moment(operation["ended_at"]))) - first)
        mark = self._wait if _waits(operation) else self._work
        return Text(" " * first + mark * length, terminal.color(operation["status"]))
