"""Noticing overdue work, missing workers and missed ticks, and announcing each incident once."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Count, Min

from executions.database import clock, sql
from executions.models import Execution, Status
from executions.models.notice import Incident, Kind, Notice
from executions.notifications import destinations, links, messages, outbox
from executions.queries import health
from executions.schedules import missed_ticks

LOOK_SECONDS = 5
# After a restart everything is overdue for a moment.
_OVERDUE_GRACE = timedelta(seconds=10)
# A backlog that comes and goes is one incident.
OVERDUE_GAP = timedelta(minutes=5)
# If no scheduler has looked for this long, it is not known that the trouble lasted.
_BLIND = timedelta(seconds=4 * LOOK_SECONDS)


def work() -> None:
    """The scheduler's periodic task. It looks only for what some destination wants to hear of."""
    configured, now = destinations.configured(), clock.now()
    wanted = {kind for destination in configured for kind in destination.kinds}
    patience = timedelta(seconds=destinations.alert_after_seconds())
    seen = [
        *(_missing_workers(now, patience) if Kind.NO_WORKER in wanted else ()),
        *(_overdue(now, patience) if Kind.OVERDUE in wanted else ()),
    ]
    stuck = Kind.SCHEDULE_MISSED in wanted and bool(missed_ticks.without_worker(now - patience))
    if not (seen or stuck or sql.exists(Incident, "TRUE", "id")):
        return
    links.load_urls()
    with outbox.locked():
        # Read again under the lock, so that an incident that another scheduler has just closed is not reopened.
        for schedule in missed_ticks.without_worker(now - patience) if stuck else ():
            missed_ticks.note(schedule, "no_worker", schedule.next_at or now)
        _follow(seen, now)
        due = list(Incident.objects.filter(announce_at__lte=clock.now()).order_by("id"))
        Notice.objects.bulk_create(
            notice
            for message in map(messages.incident, due)
            for destination in configured
            if destination.takes(message.kind, message.function)
            for notice in outbox.notices(destination, message)
        )
        Incident.objects.filter(id__in=[incident.id for incident in due]).update(announce_at=None)
        announced = Incident.objects.filter(kind=Kind.SCHEDULE_MISSED, announce_at=None)
        Incident.objects.filter(id__in=[row.id for row in announced if missed_ticks.is_over(row)]).delete()


def _follow(seen: list[Incident], now: datetime) -> None:
    """Make the stored incidents agree with what was seen at `now`."""
    stored = {(row.kind, row.subject): row for row in Incident.objects.exclude(kind=Kind.SCHEDULE_MISSED)}
    for incident in seen:
        known = stored.pop((incident.kind, incident.subject), None)
        if known and known.seen_at >= now:
            continue  # another scheduler has looked since
        if known:
            incident.id = known.id
            if known.announce_at is None or now - known.seen_at < _BLIND:
                incident.since, incident.announce_at = known.since, known.announce_at
        incident.save()
    for known in stored.values():
        lingers = known.kind == Kind.OVERDUE and known.announce_at is None
        if now - known.seen_at > (OVERDUE_GAP if lingers else timedelta()):
            known.delete()


def _missing_workers(now: datetime, patience: timedelta) -> Iterator[Incident]:
    found = health.check(Execution.objects.all())
    shared = {"kind": Kind.NO_WORKER, "since": now, "seen_at": now, "announce_at": now + patience}
    if not found.workers:
        yield Incident(subject="", function="", **shared)
        return
    for queue in found.unserved:
        details = {"version": queue.version, "count": queue.length}
        yield Incident(subject=f"{queue.function}:{queue.version}", function=queue.function, details=details, **shared)


def _overdue(now: datetime, patience: timedelta) -> Iterator[Incident]:
    """As the overview counts it, but in two queries, each of which has its index."""
    running, late = Execution.objects.filter(status=Status.RUNNING), now - patience
    for_worker = running.filter(ready_at__lt=late, token__isnull=True)
    for_scheduler = running.filter(due_at__lt=late).exclude(ready_at__lt=late, token__isnull=True)
    parts = defaultdict(list)
    for rows, column in ((for_worker, "ready_at"), (for_scheduler, "due_at")):
        for function, count, since in rows.values_list("function").annotate(Count("id"), Min(column)):
            parts[function].append((count, since))
    for function, found in parts.items():
        counts, times = zip(*found, strict=True)
        incident = Incident(kind=Kind.OVERDUE, subject=function, function=function, details={"count": sum(counts)})
        incident.since, incident.seen_at, incident.announce_at = min(times), now, now + _OVERDUE_GRACE
        yield incident
