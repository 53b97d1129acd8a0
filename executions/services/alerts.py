"""Seeing where alerts go and how their deliveries went, and sending a test.

Destinations span functions, so all of it takes an admin of them all.
"""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Q, QuerySet

from executions.auth import audit
from executions.auth.principal import Principal
from executions.database import clock
from executions.errors import Invalid, NotFound
from executions.formats import payloads
from executions.models.notice import Kind, Notice
from executions.notifications import destinations, mail, messages, outbox
from executions.notifications.destinations import APPROVERS, Destination

NEWEST_FIRST = ("-created_at", "-id")
_AHEAD_OF_ANY_BACKLOG = timedelta(days=3650)


@dataclass(frozen=True)
class Summary:
    """A destination without its secrets."""

    name: str
    type: str  # webhook, email or approvers
    to: list[str]  # e-mail addresses, or a webhook's scheme and host
    functions: list[str] | None
    kinds: list[str]
    error_text: bool
    titles: bool
    undelivered: int


def listed(who: Principal) -> list[Summary]:
    who.require_unlimited_admin()
    return [_summary(destination) for destination in destinations.with_approvers()]


def get(who: Principal, name: str) -> Summary:
    return _summary(_named(who, name))


def undelivered_elsewhere(who: Principal) -> list[str]:
    """The names for which notices wait, although this server's configuration does not have them."""
    who.require_unlimited_admin()
    known = [destination.name for destination in destinations.with_approvers()]
    waiting = Notice.objects.filter(next_attempt_at__isnull=False).exclude(destination__in=known)
    return sorted(waiting.values_list("destination", flat=True).distinct())


def deliveries(who: Principal, name: str) -> QuerySet[Notice]:
    """Newest first, without those of executions that are past their retention."""
    retained = Q(execution__purge_at=None) | Q(execution__purge_at__gt=clock.now())
    rows = Notice.objects.filter(retained, destination=_named(who, name).name)
    return rows.defer("body").order_by(*NEWEST_FIRST)


def send_test(who: Principal, name: str, to: str = "", reason: str = "") -> list[Notice]:
    """A scheduler sends it, as it does a real alert. While one waits, asking again adds no second."""
    destination, to, reason = _named(who, name), to.strip(), payloads.reason(reason)
    if destination is APPROVERS and not mail.is_address(to):
        raise Invalid("Give the e-mail address to send the test to, such as name@example.com.")
    if destination is not APPROVERS and to:
        raise Invalid(f"A test of {name} goes where its alerts go, so it takes no address.")
    recipients = [to] if to else destination.recipients
    with outbox.locked():
        tests = Notice.objects.filter(destination=destination.name, kind=Kind.TEST, recipient__in=recipients)
        if waiting := list(tests.filter(next_attempt_at__isnull=False)):
            return waiting
        notices = outbox.notices(destination, messages.test(destination, who.name, clock.now()), recipients)
        for notice in notices:
            notice.next_attempt_at = notice.created_at - _AHEAD_OF_ANY_BACKLOG
        audit.record(who, "test_destination", reason=reason, destination=destination.name, to=to or None)
        return Notice.objects.bulk_create(notices)


def _named(who: Principal, name: str) -> Destination:
    who.require_unlimited_admin()
    for destination in destinations.with_approvers():
        if destination.name == name:
            return destination
    raise NotFound(f"There is no destination named {name[:80]!r}.")


def _summary(destination: Destination) -> Summary:
    webhook = destination.webhook
    return Summary(
        name=destination.name,
        type="webhook" if webhook else "approvers" if destination is APPROVERS else "email",
        to=[webhook.origin] if webhook else list(destination.addresses),
        functions=None if destination.functions is None else list(destination.functions),
        kinds=list(destination.kinds),
        error_text=destination.error_text,
        titles=destination.titles,
        undelivered=Notice.objects.filter(destination=destination.name, next_attempt_at__isnull=False).count(),
    )
