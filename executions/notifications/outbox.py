"""The table of notices: making them, and forgetting the old ones."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.db.models import Q, QuerySet

from executions.database import clock, sql
from executions.models import Callback, CallbackStatus, Installation
from executions.models.notice import Notice, NoticeStatus
from executions.notifications.destinations import Destination
from executions.notifications.messages import Message

RECORDS_KEPT, RECORDS_KEPT_FOR = 100, timedelta(days=30)
GIVE_UP_AFTER = timedelta(days=3)
MAIL_WINDOW = timedelta(hours=1)  # the e-mails of this long decide how soon the next may go
_FORGET_AT_ONCE = 2000


def notices(destination: Destination, message: Message, recipients: Iterable[str] | None = None) -> list[Notice]:
    """One for each recipient, for the caller to save."""
    now = clock.now()
    shared = {name: getattr(message, name) for name in ("kind", "function", "execution", "callback_id")}
    shared |= {"destination": destination.name, "body": message.body(destination)}
    return [
        Notice(id=uuid4(), recipient=recipient, created_at=now, next_attempt_at=now, **shared)
        for recipient in (destination.recipients if recipients is None else recipients)
    ]


@contextmanager
def locked() -> Iterator[None]:
    """A transaction that one scheduler has at a time. Notices and incidents are changed only in one."""
    with sql.atomic():
        Installation.lock()
        yield


def unlocked(rows: QuerySet[Notice]) -> QuerySet[Notice]:
    """Without those that a purge or an erase is deleting, since waiting for them could deadlock."""
    return Notice.objects.filter(id__in=rows.select_for_update(skip_locked=True).values("id"))


def finish(rows: QuerySet[Notice], status: str, **more: Any) -> int:
    return unlocked(rows).update(status=status, next_attempt_at=None, body="", **more)


def answerable() -> QuerySet[Callback]:
    """The callbacks that wait, less those whose time is up although no scheduler has come round to them."""
    now = clock.now()
    in_time = Q(closes_at__gt=now) | Q(execution__deadline_paused=True)
    return Callback.objects.filter(in_time, status=CallbackStatus.WAITING).exclude(times_out_at__lte=now)


def tidy() -> bool:
    """A periodic task. Returns whether there is more to forget."""
    now = clock.now()
    # A webhook about an execution is tried for as long as that is kept.
    stale = Notice.objects.filter(next_attempt_at__isnull=False, created_at__lt=now - GIVE_UP_AFTER)
    stale = stale.filter(Q(execution=None) | ~Q(recipient=""))
    if stale.exists():
        with locked():
            finish(stale, NoticeStatus.FAILED)
    names = Notice.objects.order_by().values_list("destination", flat=True).distinct()
    return _FORGET_AT_ONCE in [_forget_oldest(name) for name in names]


def _forget_oldest(destination: str) -> int:
    now, rows = clock.now(), Notice.objects.filter(destination=destination)
    oldest_kept = rows.order_by("-created_at").values_list("created_at", flat=True)[RECORDS_KEPT - 1 : RECORDS_KEPT]
    needed = Q(quiet_until__gt=now) | (Q(attempted_at__gt=now - MAIL_WINDOW) & ~Q(recipient=""))
    old = rows.filter(next_attempt_at=None, created_at__lt=max([now - RECORDS_KEPT_FOR, *oldest_kept])).exclude(needed)
    if not (ids := list(old.values_list("id", flat=True)[:_FORGET_AT_ONCE])):
        return 0
    with locked():
        return unlocked(old.filter(id__in=ids)).delete()[0]
