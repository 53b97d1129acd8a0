"""What each row of the timeline says, and its bars, in time and not yet in place."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest

from executions.formats.durations import roughly, spoken
from executions.formats.error_names import short
from executions.models import Execution, Operation
from executions.presenters import held_back
from executions.queries import attempts, items, timeline
from executions.queries.timeline import Gap, Node
from executions.views.execution import limit_waits, status_label
from executions.views.execution.address import Address

_DEEPEST_INDENT = 8
_ATTEMPTS = {"SUCCEEDED": "good", "FAILED": "bad", "CRASHED": "bad", "INTERRUPTED": "warn", "STARTED": "info"}


@dataclass
class Bar:
    start: datetime
    end: datetime
    shape: str  # work, idle, span, backoff, divider or mark
    tone: str
    title: str
    # Text, because a template would write a float with the locale's comma.
    x: str = ""
    width: str = ""


@dataclass
class Row:
    node: Node
    status: status_label.StatusLabel
    indent: int
    href: str
    toggle_href: str
    note: str
    took: str
    bars: list[Bar]


@dataclass
class More:
    gap: Gap
    indent: int
    href: str
    last_href: str
    summary_href: str


class Painter:
    def __init__(
        self, execution: Execution, address: Address, nodes: list[Node], now: datetime, sees_data: bool
    ) -> None:
        self.execution, self.address, self.now, self.sees_data = execution, address, now, sees_data
        self.horizon = now if execution.token else execution.ended_at or now
        self.operations = {node.operation.id: node.operation for node in nodes}
        self.attempts = attempts.of_steps(execution, [row for row in self.operations.values() if row.type == "STEP"])
        self.limit_places: dict[str, str] = {}  # where each step that waits for a limit stands

    def more(self, gap: Gap) -> More:
        address, paged = self.address, timeline.key(gap.parent_id) in self.address.folding.pages
        return More(
            gap,
            min(gap.depth, _DEEPEST_INDENT),
            address.paging(gap.parent_id, gap.offset),
            address.paging(gap.parent_id, gap.last_offset) if gap.last_offset else "",
            address.paging(gap.parent_id, None) if paged else "",
        )

    def row(self, node: Node) -> Row:
        operation = node.operation
        status, end = status_label.of(self.execution, operation, node.answer), self._end(operation)
        took = end - operation.started_at
        if operation.type == "STEP":
            bars = list(self._attempts(operation, end))
            for since, until, title in limit_waits.spans(operation, self.attempts[operation.id], end):
                bars.append(Bar(since, until, "idle", "wait", title))
        else:
            waits = operation.type != "CONTEXT" or operation.is_wait_for_callback
            tone = "wait" if waits and status.tone == "good" else status.tone
            title = f"{status.label}, {spoken(took)}"
            bars = [Bar(operation.started_at, end, "idle" if waits else "span", tone, title)]
        return Row(
            node,
            status,
            min(node.depth, _DEEPEST_INDENT),
            self.address.selecting(operation.id),
            self.address.toggling(operation.id, is_open=node.children is not None) if node.total else "",
            self._note(node, status),
            roughly(took) if end == self.now else spoken(took),
            bars,
        )

    def _end(self, operation: Operation) -> datetime:
        parent = self.operations.get(operation.parent_id)
        end = operation.ended_at or (self._end(parent) if operation.abandoned and parent else self.horizon)
        return max(end, operation.started_at)

    def _attempts(self, step: Operation, end: datetime) -> Iterator[Bar]:
        tried = self.attempts[step.id]
        for attempt, following in zip_longest(tried, tried[1:]):
            cut_off = attempt.outcome == "STARTED" and (step.abandoned or not self.execution.token)
            outcome = "INTERRUPTED" if cut_off else attempt.outcome
            finish = max(attempt.started_at, attempt.ended_at or end)
            said = "running" if outcome == "STARTED" else "recorded by hand" if attempt.by_hand else outcome.lower()
            name = f"Attempt {attempt.number}" if attempt.number else "Attempt"
            title = f"{name}: {said}, {spoken(finish - attempt.started_at)}"
            # Nobody knows when an interrupted attempt stopped, so its time may be compressed.
            shape = "idle" if outcome in ("INTERRUPTED", "CRASHED") else "work"
            yield Bar(attempt.started_at, finish, shape, _ATTEMPTS[outcome], title)
            if following and following.retried_at:
                yield Bar(following.retried_at, following.retried_at, "divider", "plain", "Retried by an operator")
            elif attempt.delay and (resumed := following.started_at if following else end) > finish:
                tone = "warn" if outcome == "FAILED" else "wait"
                yield Bar(finish, resumed, "backoff", tone, f"Backoff, {spoken(resumed - finish)}")

    def _note(self, node: Node, status: status_label.StatusLabel) -> str:
        operation, notes = node.operation, []
        if operation.is_batch:
            notes.append(_size(node))
        parent = self.operations.get(operation.parent_id)
        if parent and parent.is_batch and not items.is_named_by_index(operation):
            item = items.around(operation, self.operations.get)
            notes.append(item.label if item else "")
        if crashes := sum(attempt.outcome == "CRASHED" for attempt in self.attempts.get(operation.id, ())):
            notes.append(f"{crashes:,} crashed")
        if operation.attempt > 1:
            notes.append(
                f"{operation.attempt:,} {'checks' if operation.sub_type == 'WaitForCondition' else 'attempts'}"
            )
        if self.sees_data and operation.error and operation.type != "CONTEXT":
            notes.append(short(operation.error.get("ErrorType")))
        if operation.open and operation.due_at and operation.type != "CONTEXT" and not self.execution.ended:
            verb = {"STEP": "next", "CALLBACK": "times out"}.get(operation.type, "ends")
            notes.append(f"{verb} in {roughly(operation.due_at - self.now)}" if operation.due_at > self.now else "due")
            if operation.type != "CALLBACK" and not self.execution.deadline_paused:
                notes.append("after the deadline" if operation.due_at > self.execution.deadline else "")
        if status.tone == "plain" or status is status_label.INTERRUPTED or (node.answer and not operation.finished):
            notes.append(status.label.lower())
        if operation.finished or (operation.open and not self.execution.ended):
            notes.append(limit_waits.note(operation, self.limit_places.get(operation.id)))
        if operation.is_signal_wait and status.tone != "plain":
            notes.insert(0, "took a signal" if operation.finished else "waiting for a signal")
        if operation.option("by_hand"):
            notes.append("recorded by hand")
        if operation.type == "CHAINED_INVOKE" and operation.name and operation.option("function"):
            notes.append(f"invokes {operation.option('function')}")
        named_by_kind = operation.name and operation.type != "STEP" and not operation.parent_id
        return " · ".join(filter(None, notes)) or (status_label.kind(operation) if named_by_kind else "")

    def lane(self, lane: attempts.Lane) -> Iterator[Bar]:
        for since, until, title in held_back.spans(self.execution, self.now):
            yield Bar(since, until, "idle", "wait", title)
        for start, end in lane.pauses:
            yield Bar(start, max(start, end or self.horizon), "backoff", "warn", "Paused")
        for invocation in lane.invocations:
            end = max(invocation.started_at, invocation.ended_at or self.now)
            what = "first run" if invocation.number == 1 else "replay"
            title = f"Invocation {invocation.number:,} ({what}), {spoken(end - invocation.started_at)}"
            yield Bar(invocation.started_at, end, "work", "bad" if invocation.error else "info", title)
        for invocation in lane.invocations:  # marks go on top of the bars
            if invocation.error is not None and invocation.ended_at:
                end = invocation.ended_at
                cause = f": {short(invocation.error.get('ErrorType'))}" if self.sees_data else ""
                yield Bar(end, end, "mark", "bad", f"Invocation {invocation.number:,} crashed{cause}")
        for moment in lane.retries:
            yield Bar(moment, moment, "mark", "plain", "Retried by an operator")


def _size(node: Node) -> str:
    kind, tally = status_label.kind(node.operation), node.tally
    if tally is None or tally.size is None:
        return f"{kind}, {tally.begun:,} begun" if tally else kind
    return f"{kind} of {tally.size:,}"
