"""Where an execution is now, in a few words, from its row alone."""

from dataclasses import dataclass
from datetime import datetime

from executions.models import Execution, Status, WaitingFor
from executions.queries.search import OVERDUE_AFTER


@dataclass(frozen=True)
class Activity:
    words: str
    name: str = ""  # of the operation that the words lead up to
    since: datetime | None = None
    tone: str = ""
    icon: str = ""
    shows_error: bool = False


# (words, tone, icon)
_WAITS = {
    WaitingFor.RETRY.value: ("Retrying", "warn", "retry"),
    WaitingFor.RECOVERY.value: ("Interrupted, and will be invoked again", "warn", "retry"),
    WaitingFor.CALLBACK.value: ("Waiting for", "wait", "inbox"),
    WaitingFor.INVOKE.value: ("Waiting for", "wait", "branch"),
    WaitingFor.TIMER.value: ("Sleeping in", "wait", "hourglass"),
}


def of(execution: Execution, now: datetime) -> Activity:
    step, status = execution.current_name, execution.status
    if execution.ended:
        words = Status(status).label.capitalize() + (" at" if step else "")
        return Activity("" if status == Status.SUCCEEDED else words, step, shows_error=True)
    if execution.scheduler_error:
        return Activity("The scheduler cannot advance it", tone="bad", icon="alert")
    if status == Status.PAUSING:
        return Activity("Letting its running steps finish", since=execution.paused_at)
    if status == Status.PAUSED:
        words = "Held by its function's pause" if execution.paused_by_function else "Paused"
        return Activity(words, since=execution.paused_at)
    return _running(execution, now)


def _running(execution: Execution, now: datetime) -> Activity:
    ready_at, late = None if execution.token else execution.ready_at, now - OVERDUE_AFTER
    if ready_at and ready_at < late:
        return Activity("Overdue: waiting for a worker", since=ready_at, tone="bad", icon="alert")
    if execution.due_at and execution.due_at < late:
        return Activity("Overdue: waiting for the scheduler", since=execution.due_at, tone="bad", icon="alert")
    if execution.waiting_for:
        words, tone, icon = _WAITS[execution.waiting_for]
        return Activity(words, execution.current_name, execution.waiting_since, tone, icon, shows_error=True)
    if ready_at and ready_at > now and execution.crashes:
        return Activity("Backing off after a crash", tone="warn", icon="retry", shows_error=True)
    if ready_at:
        return Activity("Queued for a worker", since=ready_at, tone="info", icon="clock")
    return Activity("On a worker", since=execution.invoked_at, tone="info", icon="bolt")
