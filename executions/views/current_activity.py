"""Where an execution is now, in a few words, from its row alone."""

from dataclasses import dataclass
from datetime import datetime

from django.template.defaultfilters import pluralize

from executions.formats.durations import roughly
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
    times_out_at: datetime | None = None  # its deadline, if that comes before the end of its wait


# (words, tone, icon)
_WAITS = {
    WaitingFor.RETRY.value: ("Retrying", "warn", "retry"),
    WaitingFor.CALLBACK.value: ("Waiting for", "wait", "inbox"),
    WaitingFor.SIGNAL.value: ("Waiting for the signal", "wait", "hourglass"),
    WaitingFor.INVOKE.value: ("Waiting for", "wait", "branch"),
    WaitingFor.TIMER.value: ("Sleeping in", "wait", "hourglass"),
    WaitingFor.LIMIT.value: ("Held by a limit at", "wait", "hourglass"),
}


def of(execution: Execution, now: datetime) -> Activity:
    step, status = execution.current_name, execution.status
    if status == Status.SUCCEEDED:
        return _succeeded(execution)
    if execution.ended:
        return Activity(Status(status).label.capitalize() + (" at" if step else ""), step, shows_error=True)
    if execution.scheduler_error:
        return Activity("The scheduler cannot advance it", tone="bad", icon="alert")
    if status == Status.PAUSING:
        return Activity("Letting its running steps finish", since=execution.paused_at)
    if status == Status.PAUSED:
        words = "Held by its function's pause" if execution.paused_by_function else "Paused"
        return Activity(words, since=execution.paused_at)
    return _running(execution, now)


def _succeeded(execution: Execution) -> Activity:
    counts = {"failed": execution.failed_items, "never finished": execution.unfinished_items}
    parts = [f"{count:,} item{pluralize(count)} {outcome}" for outcome, count in counts.items() if count]
    return Activity(", ".join(parts), tone="warn", icon="alert")


def _running(execution: Execution, now: datetime) -> Activity:
    ready_at, late = None if execution.token else execution.ready_at, now - OVERDUE_AFTER
    if ready_at and ready_at < late:
        return Activity("Overdue: waiting for a worker", since=ready_at, tone="bad", icon="alert")
    if execution.due_at and execution.due_at < late:
        return Activity("Overdue: waiting for the scheduler", since=execution.due_at, tone="bad", icon="alert")
    if execution.waiting_for == WaitingFor.RECOVERY:
        words = "Interrupted in" if execution.current_name else "Interrupted"
        return Activity(words, execution.current_name, execution.waiting_since, "warn", "retry", shows_error=True)
    if execution.waiting_for == WaitingFor.START and execution.start_at:
        return Activity(f"Starts in {roughly(execution.start_at - now)}", tone="wait", icon="clock")
    if execution.queued_for_slot:
        return Activity("Queued for a slot", since=execution.queued_at, tone="wait", icon="hourglass")
    if execution.waiting_for:
        words, tone, icon = _WAITS[execution.waiting_for]
        deadline = execution.deadline if execution.outlasts_deadline else None
        name, since = execution.current_name, execution.waiting_since
        return Activity(words, name, since, tone, icon, shows_error=True, times_out_at=deadline)
    if ready_at and ready_at > now and execution.crashes:
        return Activity("Backing off after a crash", tone="warn", icon="retry", shows_error=True)
    if ready_at:
        return Activity("Queued for a worker", since=ready_at, tone="info", icon="clock")
    return Activity("On a worker", since=execution.invoked_at, tone="info", icon="bolt")
