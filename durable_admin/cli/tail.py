"""`tail`: an execution's history and log lines as they are written, until its end."""

import heapq
import re
import time
from argparse import Namespace
from collections.abc import Iterator

from durable_admin.cli import finding, terminal
from durable_admin.client import ApiError, Client, Record

_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.25, 2  # it asks less often while nothing happens
_OUTAGE_SECONDS = 60
_PAGE = 50  # the ids of a page's operations must fit in a URL
_ROUTINE = ("InvocationCompleted", "ExecutionStarted")
# The history calls these operations by the more general types that they are built from.
_KINDS = {
    "ChainedInvoke": "Invoke",
    "Map": "Map",
    "MapIteration": "Item",
    "Parallel": "Parallel",
    "ParallelBranch": "Branch",
    "Undo": "Undo",
    "UndoGroup": "Undoing",
    "WaitForSignal": "Signal wait",
}
_EVENT_WIDTH = len("Signal wait succeeded")


class Follower:
    """One execution. Each `news` gives what has been written since the last, also after a request that failed."""

    def __init__(self, client: Client, execution: Record) -> None:
        self._client, self.execution = client, execution
        self._path = f"/executions/{execution['id']}"
        self._after = {"event": 0, "log": 0}
        self._labels: dict[str, str] = {}
        self.may_have_ended = False

    def news(self) -> Iterator[Record]:
        logs = () if self.execution["redacted"] else self._client.items(f"{self._path}/logs", after=self._after["log"])
        lines = ({"kind": "log", **line} for line in logs)
        for item in heapq.merge(self._events(), lines, key=lambda item: item["at"]):
            self._after[item["kind"]] = item["number" if item["kind"] == "event" else "id"]
            self.may_have_ended |= item["kind"] == "event" and item["operation"] is None
            yield item

    def _events(self) -> Iterator[Record]:
        page: Record = {"next": None}
        after = self._after["event"]
        while True:
            page = self._client.request("GET", f"{self._path}/history", after=after, limit=_PAGE, cursor=page["next"])
            unnamed = {event["operation"] for event in page["items"] if not event["name"]} - {None}
            if unknown := [each for each in unnamed if each not in self._labels]:
                found = self._client.items(f"{self._path}/operations", operation=unknown)
                self._labels |= {operation["id"]: operation["label"] for operation in found}
            for event in page["items"]:
                yield {"kind": "event", "label": event["name"] or self._labels.get(event["operation"]), **event}
            if not page["next"]:
                return


def tail(client: Client, options: Namespace) -> int:
    """It goes on through `continue_as_new` and a restart of the server. Returns the exit code."""
    follower = Follower(client, finding.execution(client, options))
    show = terminal.as_json if options.json else _Printer()
    answered, said, pause = time.monotonic(), None, _FIRST_POLL_SECONDS
    while True:
        execution = follower.execution  # read before the news, so that an execution that has ended has no more
        try:
            for item in follower.news():
                show(item)
                pause = _FIRST_POLL_SECONDS
            if execution["continued_as"]:
                follower = Follower(client, client.get(execution["continued_as"]))
                continue
            if execution["ended_at"]:
                break
            if follower.may_have_ended:
                follower.execution, follower.may_have_ended = client.get(execution), False
                continue
            answered = time.monotonic()
        except ApiError as error:
            if not error.may_pass or time.monotonic() - answered > _OUTAGE_SECONDS:
                raise
        if not options.json and said != (execution["state"], execution["step"]):
            said = execution["state"], execution["step"]
            terminal.line(terminal.text(f"{'':8} {execution['explanation']}", "dim"))
        time.sleep(pause)
        pause = min(pause * 1.25, _LAST_POLL_SECONDS)
    if options.json:
        terminal.as_json({"kind": "execution", **execution})
    else:
        terminal.outcome(execution)
    return int(execution["status"] != "SUCCEEDED")


class _Printer:
    """Each line has only the time, so the date is printed above the first line of each day."""

    _day = ""

    def __call__(self, item: Record) -> None:
        if item["kind"] == "event" and item["type"] in _ROUTINE and not item["error"]:
            return
        if (day := terminal.local_time(item["at"], "%Y-%m-%d %Z")) != self._day:
            self._day = day
            terminal.line(terminal.text(day, "dim"))
        _print(item)


def _print(item: Record) -> None:
    at = terminal.text(terminal.local_time(item["at"], "%H:%M:%S"), "dim")
    if item["kind"] == "log":
        # The bar keeps a line of a message from passing for an event.
        for line in item["message"].split("\n"):
            terminal.line(at, terminal.text(f"{item['level']} |", "cyan"), line)
        return
    words = re.sub(r"(?<=.)[A-Z]", lambda letter: f" {letter[0].lower()}", item["type"])
    if kind := _KINDS.get(item["sub_type"]):
        words = re.sub(r"^(Chained invoke|Context|Step|Callback)\b", kind, words)
    status = "TIMED_OUT" if words.endswith("timed out") else words.rpartition(" ")[2].upper()
    parts = [at, terminal.text(words.ljust(_EVENT_WIDTH), terminal.color(status))]
    if item["operation"] and item["label"]:
        parts.append(terminal.text(item["label"], "bold"))
    if item["error"]:
        parts.append(terminal.error(item["error"]))
    elif item["payload"] is not None:
        parts.append(terminal.payload(item["payload"], 120))
    terminal.line(*parts)
