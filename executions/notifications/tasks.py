"""The scheduler's periodic tasks for alerts, each with the seconds between its calls."""

from collections.abc import Callable

from executions.notifications import announcing, incidents, outbox, sender

TASKS: dict[Callable[[], object], float] = {
    announcing.work: 1,
    incidents.work: incidents.LOOK_SECONDS,
    sender.Sender().work: sender.CHECK_SECONDS,
    outbox.tidy: 60,
}
