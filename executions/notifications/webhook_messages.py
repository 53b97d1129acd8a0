"""What a webhook says. Each message holds data of one execution only, so that erasing it takes all of that data."""

import json
from datetime import datetime
from typing import Any

from django.urls import NoReverseMatch, reverse

from executions.models import Callback, Execution, Status
from executions.notifications import links


def callback_waiting(callback: Callback) -> str:
    execution, title = callback.execution, (callback.approval or {}).get("title")
    details = {
        "id": callback.id,
        "name": callback.name or None,
        "title": title,
        "group": callback.group or None,
        "closes_at": callback.closes_at.isoformat(),
    }
    text = f"{execution} waits for an answer: {title or callback.name or 'a callback'}"
    return _message("callback.waiting", callback.created_at, text, execution, callback=details)


def failure(execution: Execution, count: int) -> str:
    """`count` is how many executions of its failure group this message stands for."""
    timed_out = execution.status == Status.TIMED_OUT
    details = {
        "operation": execution.current_name or None,
        "error_type": execution.error_type,
        "error_message": execution.error_message,
        "count": count,
        **({"failed_undos": execution.failed_undos} if execution.failed_undos else {}),
    }
    who = f"{execution} and {count - 1:,} more like it" if count > 1 else str(execution)
    where = f" at {execution.current_name}" if execution.current_name else ""
    how = "could not be undone" if execution.failed_undos else "timed out" if timed_out else "failed"
    text = f"{who} {how}{where}: {execution.error_type}"
    kind = "execution.timed_out" if timed_out else "execution.failed"
    return _message(kind, execution.ended_at or execution.started_at, text, execution, failure=details)


def _message(kind: str, at: datetime, text: str, execution: Execution, **details: Any) -> str:
    about = {name: str(getattr(execution, name)) for name in ("id", "arn", "name", "function", "version", "status")}
    about["url"] = link = _link(execution)
    # Chat services show `text`, and would take these three characters for markup such as a mention of everyone.
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    message = {"type": kind, "timestamp": at.isoformat(), "text": f"{text} {link}".strip()}
    return json.dumps(message | {"data": {"execution": about, **details}})


def _link(execution: Execution) -> str:
    try:
        return links.absolute(reverse("durable:execution", args=[execution.id]))
    except NoReverseMatch:  # a project that runs the engine without the pages
        return ""
