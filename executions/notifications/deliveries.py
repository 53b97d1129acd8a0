"""One attempt to deliver: claiming the notices whose turn it is, and recording how it went."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from django.db.models import Exists, F, OuterRef, QuerySet

from executions.database import clock
from executions.models import Callback
from executions.models.notice import Kind, Notice, NoticeStatus
from executions.notifications import approval_mail, mail, outbox
from executions.notifications.destinations import APPROVERS, Destination

logger = logging.getLogger(__name__)
LONGEST_ATTEMPT = timedelta(seconds=50)
# A notice that is being sent is not due again until after its attempt has ended, so two schedulers do not overlap.
_IN_FLIGHT = LONGEST_ATTEMPT + timedelta(seconds=10)
_LONGEST_BACKOFF_SECONDS = 300
# How long an address gets no e-mail of a kind, by how many of that kind it got in the last hour.
_MAIL_GAPS_SECONDS = (0, 0, 0, 15, 30, 60, 120, 240, 480, 900)


@dataclass(frozen=True)
class Delivery:
    first: Notice
    rows: QuerySet[Notice]
    send: Callable[[], str | None]  # returns why it failed, and does not use the database
    began_at: datetime


def is_due(destination: Destination) -> bool:
    return _due(destination).exists()


def claim(destination: Destination) -> Delivery | None:
    """None if the next notice was withdrawn or put off, or another scheduler has it."""
    with outbox.locked():
        first = _due(destination).order_by("next_attempt_at").select_for_update(skip_locked=True).first()
        if first is None:
            return None
        if first.recipient and first.kind != Kind.TEST:  # all that waits for one address goes in one e-mail
            alike = Notice.objects.filter(destination=destination.name, recipient=first.recipient, kind=first.kind)
        else:
            alike = Notice.objects.filter(id=first.id)
        now = clock.now()
        due = alike.filter(next_attempt_at__lte=now)
        _withdraw_outdated(destination, first, due)
        if first.recipient and (free_at := _next_mail_at(alike, now)) > now:
            outbox.unlocked(due).update(next_attempt_at=free_at)
            return None
        count = outbox.unlocked(due).update(
            status=NoticeStatus.SENDING, attempts=F("attempts") + 1, attempted_at=now, next_attempt_at=now + _IN_FLIGHT
        )
        rows = alike.filter(attempted_at=now, status=NoticeStatus.SENDING)
        if not (listed := list(rows.order_by("created_at", "id")[: mail.MOST_LISTED])):
            return None
    message_id, bodies = f"msg_{listed[0].id.hex}", [notice.body for notice in listed]
    if destination.webhook:
        return Delivery(listed[0], rows, partial(destination.webhook.post, message_id, bodies[0]), now)
    return Delivery(listed[0], rows, partial(mail.send, mail.compose(message_id, first.recipient, bodies, count)), now)


def record(delivery: Delivery, problem: str | None) -> None:
    first = delivery.first
    delay = min(2 ** min(first.attempts - 1, 10), _LONGEST_BACKOFF_SECONDS)
    with outbox.locked():
        if problem is None:
            outbox.finish(delivery.rows, NoticeStatus.DELIVERED, last_error="")
        elif first.kind == Kind.TEST:
            outbox.finish(delivery.rows, NoticeStatus.FAILED, last_error=problem[:200])
        else:
            again_at = clock.now() + timedelta(seconds=delay)
            rows = outbox.unlocked(delivery.rows)
            rows.update(status=NoticeStatus.QUEUED, next_attempt_at=again_at, last_error=problem[:200])
    if problem is not None:
        what, about = "E-mail" if first.recipient else "Webhook", {"execution_id": first.execution_id}
        text = "%s not delivered to %s on attempt %d: %r"
        logger.warning(text, what, first.destination, first.attempts, problem[:200], extra=about)


def _due(destination: Destination) -> QuerySet[Notice]:
    return Notice.objects.filter(destination=destination.name, next_attempt_at__lte=clock.now())


def _withdraw_outdated(destination: Destination, first: Notice, due: QuerySet[Notice]) -> None:
    """A notice may have waited for days, during which an approval was decided or someone lost their access."""

    def withdraw(rows: QuerySet[Notice], why: str) -> None:
        outbox.finish(rows, NoticeStatus.WITHDRAWN, last_error=why)

    if destination is not APPROVERS and first.recipient not in destination.recipients:
        withdraw(due, "The destination no longer has this recipient")
    if not first.callback_id:
        return
    withdraw(due.exclude(Exists(outbox.answerable().filter(id=OuterRef("callback_id")))), "It no longer waits")
    if destination is APPROVERS:
        recipients, callbacks = approval_mail.Recipients(), Callback.objects.filter(id__in=due.values("callback_id"))
        for function, group in callbacks.values_list("function", "group").distinct():
            if first.recipient not in recipients.of(function, group):
                lost = callbacks.filter(function=function, group=group).values("id")
                withdraw(due.filter(callback_id__in=lost), "The recipient may no longer answer it")


def _next_mail_at(alike: QuerySet[Notice], now: datetime) -> datetime:
    sent = alike.filter(status__in=[NoticeStatus.SENDING, NoticeStatus.DELIVERED])
    recent = sent.filter(attempted_at__gt=now - outbox.MAIL_WINDOW).values_list("attempted_at", flat=True)
    times = [moment for moment in recent.distinct() if moment]
    gap = _MAIL_GAPS_SECONDS[min(len(times), len(_MAIL_GAPS_SECONDS) - 1)]
    return max(times) + timedelta(seconds=gap) if gap else now
