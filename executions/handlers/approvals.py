"""`request_approval`: a callback that a person answers in a form."""

import json
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from executions import limits
from executions.handlers.sdk import short_forms

# Read by the SDK adapter, which attaches it to the callback that this thread creates next.
requested: ContextVar[dict[str, Any] | None] = ContextVar("durable_approval", default=None)


@dataclass(frozen=True)
class Decision:
    """True if approved. `by` and `at` are stamped by the service, not given by whoever answered."""

    approved: bool
    by: str
    comment: str
    values: Any
    at: datetime

    def __bool__(self) -> bool:
        return self.approved


def request_approval(
    context: Any,
    title: str,
    *,
    details: Any = None,
    schema: dict[str, Any] | None = None,
    group: str | None = None,
    timeout: int | timedelta | None = None,
    remind_after: float | timedelta | None = None,
    name: str = "approval",
    notify: Callable[[str], Any] | None = None,
) -> Decision:
    """Wait for a person to approve or reject. A rejection is returned; only a timeout raises.

    `details` is text or any JSON value to show, `schema` the JSON Schema of what an approval must fill in, and `group`
    the one group that may answer. If it still waits after `remind_after`, one reminder is sent. `notify` runs as a
    step, with the callback's id.
    """
    approval = {"title": str(title), "details": details, "schema": schema, "group": (group or "").strip()}
    if remind_after is not None:
        approval["remind_after"] = _reminder_seconds(remind_after)
    text = json.dumps(approval, default=str, allow_nan=False)
    if len(text) > limits.OPERATION_BYTES or len(group or "") > 150:
        raise ValueError("An approval's title, details and schema can be 1 MB together, and its group 150 characters.")
    if schema is not None:
        from jsonschema import Draft202012Validator, validators  # slow to load, and most handlers never need it

        validators.validator_for(schema, default=Draft202012Validator).check_schema(schema)
    reset = requested.set(json.loads(text))
    try:
        answer = context.wait_for_callback(
            lambda callback_id, _: notify(callback_id) if notify else None,
            name=name,
            config=short_forms.callback_timeout(timeout),
        )
    finally:
        requested.reset(reset)
    decision = json.loads(answer)
    return Decision(**decision | {"at": datetime.fromisoformat(decision["at"])})


def _reminder_seconds(delay: float | timedelta) -> float:
    seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= limits.YEAR_SECONDS:
        raise ValueError(f"remind_after must be seconds or a timedelta, above 0 and at most a year, not {delay!r}.")
    return seconds
