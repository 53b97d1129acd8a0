"""The scheduler's webhook task: turn new callbacks and failures into messages, and deliver them."""

import hashlib
import logging
from collections import defaultdict
from datetime import datetime, timedelta
from uuid import uuid4

from executions.database import clock, sql
from executions.models import Callback, CallbackStatus, Execution, Installation
from executions.models.webhook import Webhook
from executions.notifications import webhook_messages, webhook_target
from executions.notifications.webhook_target import Target

logger = logging.getLogger(__name__)
_BATCH, _DELIVERIES = 200, 20
# A burst is over when its group has had no failure for this long. One that goes on is reported again every hour.
BURST_GAP, REMIND_AFTER = timedelta(minutes=5), timedelta(hours=1)
# A message that is being sent is not due again until after any attempt has ended, so two schedulers do not overlap.
_IN_FLIGHT, _LONGEST_BACKOFF_SECONDS = timedelta(seconds=30), 300


def work() -> bool:
    target = webhook_target.configured()
    more = [_announce_callbacks(wanted=bool(target)), _announce_failures(wanted=bool(target))]
    return any([*more, target and _deliver(target)])


def _announce_callbacks(*, wanted: bool) -> bool:
    if not sql.exists(Callback, "NOT announced AND status = 'WAITING'"):
        return False
    new = Callback.objects.filter(status=CallbackStatus.WAITING, announced=False)
    with sql.atomic():
        # A message is written under its execution's lock, so a deletion cannot leave it behind.
        rows = new.select_related("execution") if wanted else new.only("id")
        callbacks = list(rows.select_for_update(skip_locked=True)[:_BATCH])
        Callback.objects.filter(id__in=[callback.id for callback in callbacks]).update(announced=True)
        if wanted:
            callbacks.sort(key=lambda callback: callback.created_at)
            Webhook.objects.bulk_create(
                _new(row.execution, webhook_messages.callback_waiting(row)) for row in callbacks
            )
    return len(callbacks) == _BATCH


def _announce_failures(*, wanted: bool) -> bool:
    # One that has been retried already is left alone: an invocation may hold a copy of its row.
    if not sql.exists(Execution, "NOT announced AND ended_at IS NOT NULL"):
        return False
    new = Execution.objects.filter(announced=False, ended_at__isnull=False)
    with sql.atomic():
        if wanted:
            Installation.objects.select_for_update().first()  # or two schedulers could each open the same burst
        failed = list(new.select_for_update(skip_locked=True).order_by("id")[:_BATCH])
        Execution.objects.filter(id__in=[execution.id for execution in failed]).update(announced=True)
        groups = defaultdict(list)
        for execution in failed if wanted else ():
            groups[_failure_group(execution)].append(execution)
        for group, executions in groups.items():
            _note_failures(group, executions, clock.now())
    return len(failed) == _BATCH


def _failure_group(execution: Execution) -> str:
    parts = [execution.function, execution.status, execution.current_name, execution.error_type]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _note_failures(group: str, failed: list[Execution], now: datetime) -> None:
    bursts = Webhook.objects.filter(quiet_until__gt=now, failure_group=group)
    burst = bursts.defer("body").first()
    count = len(failed) + (burst.unreported if burst else 0)
    if burst and now - burst.created_at < REMIND_AFTER:
        bursts.update(quiet_until=now + BURST_GAP, unreported=count)
        return
    bursts.update(quiet_until=now)
    message = _new(failed[0], webhook_messages.failure(failed[0], count))
    message.failure_group, message.quiet_until = group, now + BURST_GAP
    message.save(force_insert=True)


def _new(execution: Execution, body: str) -> Webhook:
    now = clock.now()
    return Webhook(id=uuid4(), execution=execution, body=body, created_at=now, next_attempt_at=now)


def _deliver(target: Target) -> bool:
    """Stops at the first refusal, so a receiver that is down gets one try a second however many are waiting."""
    over = Webhook.objects.filter(quiet_until__lte=clock.now(), next_attempt_at=None)
    if over.exists():
        over.delete()
    due = list(Webhook.objects.filter(next_attempt_at__lte=clock.now()).order_by("next_attempt_at")[:_DELIVERIES])
    return all(_attempt(target, message) for message in due) and bool(due)


def _attempt(target: Target, message: Webhook) -> bool:
    row = Webhook.objects.filter(id=message.id)
    attempt = message.attempts + 1
    if not row.filter(attempts=message.attempts).update(attempts=attempt, next_attempt_at=clock.now() + _IN_FLIGHT):
        return True  # another scheduler has it, or its execution was erased
    problem = target.post(f"msg_{message.id.hex}", message.body)
    if problem:
        delay = min(2 ** min(message.attempts, 10), _LONGEST_BACKOFF_SECONDS)
        row.update(next_attempt_at=clock.now() + timedelta(seconds=delay), last_error=problem)
        about = {"execution_id": message.execution_id}
        logger.warning(
            "Webhook not delivered (%s); attempt %d follows in %d s", problem, attempt + 1, delay, extra=about
        )
    elif message.failure_group:
        row.update(next_attempt_at=None, body="")
    else:
        row.delete()
    return not problem
