"""Where an execution is now, in a few words, from its row alone."""

from dataclasses import dataclass
from datetime import datetime

from executions.models import Execution, Status, WaitingFor
from executions.queries.search import OVERDUE_AFTER


@dataclass(frozen=True)
class Whereabouts:
    words: str
    name: str = ""  # of the operation that the words lead up to
    since: datetime | None = None
    tone: str = ""
    icon: str = ""
    shows_error: bool = False


# (words, tone, icon)
_WAITS = {
    WaitingFor.RETRY.value: ("Retrying", "warn", "retry"),
    WaitingFor.CALLBACK.value: ("Waiting for", "wait", "inbox"),
    WaitingFor.INVOKE.value: ("Waiting for", "wait", "branch"),
    WaitingFor.TIMER.value: ("Sleeping in", "wait", "hourglass"),
}


def of(execution: Execution, now: datetime) -> Whereabouts:
    step, status = execution.current_name, execution.status
    if execution.ended:
        words = Status(status).label.capitalize() + (" at" if step else "")
        return Whereabouts("" if status == Status.SUCCEEDED else words, step, shows_error=True)
    if execution.scheduler_error:
        return Whereabouts("The scheduler cannot advance it", tone="bad", icon="alert")
    if status == Status.PAUSING:
        return Whereabouts("Letting its running steps finish", since=execution.paused_at)
    if status == Status.PAUSED:
        words = "Held by its function's pause" if execution.paused_by_function else "Paused"
        return Whereabouts(words, since=execution.paused_at)
    return _running(execution, now)


def _running(execution: Execution, now: datetime) -> Whereabouts:
    ready_at, late = None if execution.token else execution.ready_at, now - OVERDUE_AFTER
    if ready_at and ready_at < late:
        return Whereabouts("Overdue: waiting for a worker", since=ready_at, tone="bad", icon="alert")
    if execution.due_at and execution.due_at < late:
        return Whereabouts("Overdue: waiting for the scheduler", since=execution.due_at, tone="bad", icon="alert")
    if execution.waiting_for:
        words, tone, icon = _WAITS[execution.waiting_for]
        return Whereabouts(words, execution.current_name, execution.waiting_since, tone, icon, shows_error=True)
    if ready_at and ready_at > now and execution.crashes:
        return Whereabouts("Backing off after a crash", tone="warn", icon="retry", shows_error=True)
    if ready_at:
        return Whereabouts("Queued for a worker", since=ready_at, tone="info", icon="clock")
    return Whereabouts("On a worker", since=execution.invoked_at, tone="info", icon="bolt")
