"""What the timeline shows of a step's wait for its limit."""

from collections.abc import Iterator
from datetime import datetime

from executions.formats.durations import spoken
from executions.models import Operation
from executions.presenters.explain_limit import queued_since
from executions.queries.attempts import Attempt


def spans(step: Operation, attempts: list[Attempt], end: datetime) -> Iterator[tuple[datetime, datetime, str]]:
    """The wait before its first attempt, and the one that it is in. Those between attempts are part of a backoff."""
    if step.option("waited") and attempts and attempts[0].started_at > step.started_at:
        began = attempts[0].started_at
        yield step.started_at, began, f"Waited for the limit {step.option('limit')}, {spoken(began - step.started_at)}"
    if step.is_queued:
        since = min(queued_since(step), end)
        yield since, end, f"Waiting for the limit {step.option('limit')}, {spoken(end - since)}"


def note(step: Operation, place: str | None) -> str:
    if step.is_queued:
        return f"{place or 'waiting'} at the limit {step.option('limit')}"
    waited = step.option("waited")
    return f"waited {spoken(waited)} for the limit {step.option('limit')}" if waited else ""
