"""Telling destinations, and an approval's group, that a callback waits."""

from collections.abc import Sequence

from executions.database import clock
from executions.models import Callback
from executions.models.notice import Kind, Notice, NoticeStatus
from executions.notifications import approval_mail, destinations, messages, outbox
from executions.notifications.destinations import APPROVERS, Destination
from executions.notifications.messages import Message

_WRITE_AT_ONCE = 500


def announce(callbacks: Sequence[Callback], kind: str) -> None:
    """The caller holds the locks of their executions."""
    configured, recipients = destinations.configured(), approval_mail.Recipients()
    notices = []
    for callback in callbacks:
        for destination in configured:
            if destination.takes(kind, callback.function):
                notices += outbox.notices(destination, _message(callback, destination, kind))
        if callback.group and destinations.mails_approvers():
            message = _message(callback, APPROVERS, kind)
            addresses = recipients.of(callback.function, callback.group)
            notices += outbox.notices(APPROVERS, message, addresses) or [_to_nobody(callback, message)]
        if len(notices) >= _WRITE_AT_ONCE:  # a group may be large, and a transaction may not stay idle for long
            Notice.objects.bulk_create(notices)
            notices = []
    Notice.objects.bulk_create(notices)


def _message(callback: Callback, destination: Destination, kind: str) -> Message:
    at = clock.now() if kind == Kind.REMINDER else callback.created_at
    return messages.callback_waiting(callback, destination, kind, at)


def _to_nobody(callback: Callback, message: Message) -> Notice:
    """A record, so that an admin can see why no e-mail came."""
    (notice,) = outbox.notices(APPROVERS, message, [""])
    notice.status, notice.next_attempt_at, notice.body = NoticeStatus.FAILED, None, ""
    notice.last_error = f"Nobody in the group {callback.group} both may answer it and has an e-mail address"
    return notice
