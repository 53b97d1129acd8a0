"""What each kind of alert says. A message holds data of at most one execution, so that erasing it takes all of that."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from executions.models import Callback, Execution, Status
from executions.models.notice import Incident, Kind
from executions.notifications import links
from executions.notifications.destinations import Destination
from executions.queries import inbox

_TITLE_CHARS_IN_MAIL = 600
_WHY_MISSED = {
    "downtime": "no scheduler, or no worker with its function, was running",
    "no_worker": "no live worker has its function",
    "refused": "its function refused the start",
}


@dataclass(frozen=True)
class Message:
    kind: str
    at: datetime
    text: str  # one line
    path: str  # of the page that it is about
    data: dict[str, Any]  # for a webhook
    lines: tuple[str, ...] = ()  # for an e-mail
    function: str = ""
    execution: Execution | None = None
    footer: str = ""  # said once in an e-mail, however many notices it lists
    callback_id: str = ""  # it is true only while this callback waits

    def body(self, destination: Destination) -> str:
        """What a webhook signs and sends, or what mail.py makes an e-mail of."""
        if not destination.webhook:
            link = self.path and links.for_people(self.path)
            return json.dumps({"subject": self.text, "lines": self.lines, "link": link, "footer": self.footer})
        # Chat services show `text`, and would take these three characters for markup such as a mention of everyone.
        text = self.text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        head = {"type": self.kind, "timestamp": self.at.isoformat(), "text": f"{text} {_link(self.path)}".strip()}
        return json.dumps(head | {"data": self.data})


def callback_waiting(callback: Callback, to: Destination, kind: str, at: datetime) -> Message:
    """`kind` says whether it has begun to wait, or this is its reminder."""
    execution, is_reminder = callback.execution, kind == Kind.REMINDER
    title = (callback.approval or {}).get("title") if to.titles else None
    label = title or callback.name or "a callback"
    details = {
        "id": callback.id,
        "name": callback.name or None,
        "title": title,
        "group": callback.group or None,
        "closes_at": callback.closes_at.isoformat(),
    }
    data = {"execution": _about(execution), "callback": details}
    if to.webhook:
        text = f"{execution} {'still waits' if is_reminder else 'waits'} for an answer: {label}"
        path = links.page("approval", callback.id) if is_reminder else links.page("execution", execution.id)
        only_while = callback.id if is_reminder else ""
        return Message(kind, at, text, path, data, (), callback.function, execution, callback_id=only_while)
    text = f"{'Reminder' if is_reminder else 'Waiting for an answer'}: {label[:_TITLE_CHARS_IN_MAIL]}"
    lines = [f"Asked by {execution}" + (f", of the group {callback.group}." if callback.group else ".")]
    if closing := inbox.closing(callback):
        lines.append(f"It can be answered until {_time(closing.at)}.")
    path, footer = (
        links.page("approval", callback.id),
        "Follow the link and sign in to answer. A reply to this is not read.",
    )
    return Message(kind, at, text, path, data, tuple(lines), callback.function, execution, footer, callback.id)


def failure(execution: Execution, to: Destination, kind: str, count: int) -> Message:
    """`count` is how many executions of its failure group this message stands for."""
    details = {
        "operation": execution.current_name or None,
        "error_type": execution.error_type,
        "error_message": execution.error_message if to.error_text else None,
        "count": count,
        **({"failed_undos": execution.failed_undos} if execution.failed_undos else {}),
    }
    who = f"{execution} and {count - 1:,} more like it" if count > 1 else str(execution)
    where = f" at {execution.current_name}" if execution.current_name else ""
    timed_out = execution.status == Status.TIMED_OUT
    how = "could not be undone" if execution.failed_undos else "timed out" if timed_out else "failed"
    return Message(
        kind,
        execution.ended_at or execution.started_at,
        f"{who} {how}{where}: {execution.error_type}",
        links.page("execution", execution.id),
        {"execution": _about(execution), "failure": details},
        (f"Error: {execution.error_message}",) if details["error_message"] else (),
        execution.function,
        execution,
        "While others keep failing in the same way, you are told only once an hour. The dashboard counts them all.",
    )


def incident(row: Incident) -> Message:
    function, details = row.function, row.details
    if row.kind == Kind.SCHEDULE_MISSED:
        details = {"schedule": row.subject} | details
        ticks = "a tick" if details["count"] == 1 else f"{details['count']:,} ticks"
        name, why = details["name"] or details["cron"], _WHY_MISSED[details["reason"]]
        text, path = f"The schedule {name} of {function} missed {ticks}: {why}", links.page("schedule", row.subject)
    elif row.kind == Kind.OVERDUE:
        text = f"{function} has {_executions(details['count'])} overdue"
        path = links.page("executions", function=function, overdue="yes")
    elif function:
        text = f"No live worker has version {details['version']} of {function}, for {_executions(details['count'])}"
        path = links.page("executions", function=function, version=details["version"], waiting_for="worker")
    else:
        text, path = "No worker is alive", links.page("overview")
    about = {"function": function or None, "since": row.since.isoformat(), "url": _link(path), **details}
    lines, footer = (f"This began at {_time(row.since)}.",), "You are not told again while it lasts."
    return Message(row.kind, row.seen_at, text, path, {"incident": about}, lines, function, footer=footer)


def test(to: Destination, by: str, at: datetime) -> Message:
    return Message(Kind.TEST, at, f"{by} sent this test to the destination {to.name}", links.page("alerts"), {})


def _about(execution: Execution) -> dict[str, str]:
    about = {name: str(getattr(execution, name)) for name in ("id", "arn", "name", "function", "version", "status")}
    return about | {"url": _link(links.page("execution", execution.id))}


def _executions(count: int) -> str:
    return "1 execution" if count == 1 else f"{count:,} executions"


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _link(path: str) -> str:
    return path and links.absolute(path)
