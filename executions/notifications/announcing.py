"""Turning new callbacks and failures into notices.

A notice is written under its execution's lock, so a deletion cannot leave it behind.
"""

import hashlib
from collections import defaultdict
from datetime import timedelta

from executions.database import clock, sql
from executions.models import Callback, CallbackStatus, Execution, Status
from executions.models.encryption import forms
from executions.models.notice import Kind, Notice
from executions.notifications import destinations, links, messages, outbox, reminders, waiting_callbacks
from executions.notifications.destinations import Destination

_BATCH = 200
# A burst is over when its group has had no failure for this long. One that goes on is reported again every hour.
BURST_GAP, REPORT_AGAIN_AFTER = timedelta(minutes=5), timedelta(hours=1)


def work() -> bool:
    """The scheduler's periodic task."""
    if destinations.with_approvers():
        links.load_urls()
    return any([new_callbacks(), new_failures(), reminders.run_due()])


def new_callbacks() -> bool:
    """Whether there may be more."""
    if not sql.exists(Callback, "NOT announced AND status = 'WAITING'", "id"):
        return False
    new = Callback.objects.filter(status=CallbackStatus.WAITING, announced=False)
    with sql.atomic():
        ids, told = list[str](), new
        if not destinations.configured():  # only approvals then need their executions' locks
            plain, told = new.filter(approval=None), new.exclude(approval=None)
            ids = list(plain.select_for_update(skip_locked=True).values_list("id", flat=True)[:_BATCH])
        callbacks = list(told.select_related("execution").select_for_update(skip_locked=True)[:_BATCH])
        ids += [callback.id for callback in callbacks]
        Callback.objects.filter(id__in=ids).update(announced=True)
        callbacks.sort(key=lambda callback: callback.created_at)
        waiting_callbacks.announce(callbacks, Kind.CALLBACK_WAITING)
        reminders.set_for(callbacks)
    return len(ids) >= _BATCH


def new_failures() -> bool:
    """Whether there may be more."""
    # One that has been retried already is left alone: an invocation may hold a copy of its row.
    if not sql.exists(Execution, "NOT announced AND ended_at IS NOT NULL", "id"):
        return False
    new = Execution.objects.filter(announced=False, ended_at__isnull=False)
    with outbox.locked():  # or two schedulers could each open the same burst
        failed = list(new.select_for_update(skip_locked=True).order_by("id")[:_BATCH])
        Execution.objects.filter(id__in=[execution.id for execution in failed]).update(announced=True)
        for destination in destinations.configured():
            groups = defaultdict(list)
            for execution in failed:
                if _kind_for(destination, execution):
                    groups[_failure_group(execution)].append(execution)
            _note_failures(destination, groups)
    return len(failed) == _BATCH


def _kind_for(destination: Destination, execution: Execution) -> str:
    """Empty if it wants none. One that does not take failed undos hears of them as failures."""
    ended_as = Kind.TIMED_OUT if execution.status == Status.TIMED_OUT else Kind.FAILED
    kinds = (Kind.UNDO_FAILED, ended_as) if execution.failed_undos else (ended_as,)
    return next((kind for kind in kinds if destination.takes(kind, execution.function)), "")


def _failure_group(execution: Execution) -> str:
    parts = [execution.function, execution.status, execution.current_name, execution.error_type]
    # A burst of ordinary failures must not keep a failed undo quiet.
    return hashlib.sha256(ascii([*parts, "undo"] if execution.failed_undos else parts).encode()).hexdigest()


def _note_failures(destination: Destination, groups: dict[str, list[Execution]]) -> None:
    now, stored_as = clock.now(), {form: group for group in groups for form in forms(group)}
    rows = Notice.objects.filter(destination=destination.name, quiet_until__gt=now, failure_group__in=list(groups))
    bursts = {stored_as[row.failure_group]: row for row in outbox.unlocked(rows).defer("body", "last_error")}
    notices = []
    for group, failed in groups.items():
        burst = bursts.get(group)
        count = len(failed) + (burst.unreported if burst else 0)
        if burst and now - burst.created_at < REPORT_AGAIN_AFTER:
            burst.quiet_until, burst.unreported = now + BURST_GAP, count
            continue
        if burst:
            burst.quiet_until = None
        message = messages.failure(failed[0], destination, _kind_for(destination, failed[0]), count)
        first, *others = outbox.notices(destination, message)
        first.failure_group, first.quiet_until = group, now + BURST_GAP
        notices += [first, *others]
    Notice.objects.bulk_update(bursts.values(), ["quiet_until", "unreported"])
    Notice.objects.bulk_create(notices)
