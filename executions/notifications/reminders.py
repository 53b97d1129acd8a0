"""Reminders of approvals that still wait. They are no operations, so replay knows nothing of them."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from executions.database import clock, sql
from executions.models import Callback
from executions.models.notice import Kind, Reminder
from executions.notifications import outbox, waiting_callbacks

_BATCH = 200


def set_for(callbacks: Iterable[Callback]) -> None:
    """The caller holds the locks of their executions."""
    Reminder.objects.bulk_create(
        Reminder(callback=row, execution_id=row.execution_id, due_at=row.created_at + timedelta(seconds=seconds))
        for row in callbacks
        if (seconds := (row.approval or {}).get("remind_after"))
    )


def next_due() -> datetime | None:
    return Reminder.objects.exclude(due_at=None).order_by("due_at").values_list("due_at", flat=True).first()


def run_due() -> bool:
    """Whether there may be more."""
    if not sql.any_due(Reminder, "due_at", now := clock.now()):
        return False
    with sql.atomic():
        due = Reminder.objects.filter(due_at__lte=now).order_by("due_at").select_related("execution")
        ids = [row.callback_id for row in due.select_for_update(skip_locked=True)[:_BATCH]]
        waiting = list(outbox.answerable().filter(id__in=ids).select_related("execution").order_by("created_at"))
        waiting_callbacks.announce(waiting, Kind.REMINDER)
        Reminder.objects.filter(callback__in=ids).update(due_at=None)
        Reminder.objects.filter(callback__in=waiting).update(sent_at=now)
    return len(ids) == _BATCH
