"""What needs attention. `rows` are the executions that the caller may see."""

import hashlib
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Q, QuerySet, Subquery

from executions.database import clock
from executions.models import Execution, Status
from executions.models.execution import FAILING
from executions.models.fields import escape
from executions.queries import search

# Counting stops here, so that it takes no longer with a million executions. Pages then say "10,000+".
COUNT_CAP = 10_000
FAILED = FAILING & ~Q(status=Status.RUNNING)


@dataclass(frozen=True)
class Counts:
    """Each is at most COUNT_CAP + 1."""

    running: int  # being invoked, or in the queue
    waiting: int
    failed: int  # or timed out, and not marked as handled
    overdue: int
    will_time_out: int  # in a wait that ends after the deadline


@dataclass(frozen=True)
class FailureGroup:
    function: str
    step: str
    error_type: str | None  # None for a caller who may not see errors
    failed: int
    retrying: int  # a step between attempts, or an invocation that was interrupted
    newest: Execution | None

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(self.filters).encode()).hexdigest()[:12]

    @property
    def filters(self) -> dict[str, str]:
        # Escaped as they are stored, since an address can hold no NUL or lone surrogate either.
        error_type = "" if self.error_type is None else escape(self.error_type) or search.NONE
        group = search.Filters(function=self.function, step=escape(self.step) or search.NONE, error_type=error_type)
        return {"failing": "yes"} | group.as_query()


@dataclass(frozen=True)
class Failures:
    groups: list[FailureGroup]  # largest first
    more: int  # groups left out
    capped: bool  # only the newest COUNT_CAP were grouped


def capped_count(rows: QuerySet[Any]) -> int:
    return rows.order_by()[: COUNT_CAP + 1].count()


def counts(rows: QuerySet[Execution]) -> Counts:
    """`rows` need not be limited to the retained: only a failure can be past retention, and that is checked here."""
    now = clock.now()
    return Counts(
        running=capped_count(rows.filter(search.waiting("nothing"))),
        waiting=capped_count(rows.filter(search.waiting("anything"))),
        failed=capped_count(rows.filter(FAILED) & Execution.objects.retained(now)),
        overdue=capped_count(rows.filter(search.overdue(now))),
        will_time_out=capped_count(rows.filter(search.WILL_TIME_OUT)),
    )


def failures(rows: QuerySet[Execution], *, sees_data: bool, limit: int) -> Failures:
    failing = rows.filter(FAILING).order_by("-id")
    beyond = failing.values_list("id", flat=True)[COUNT_CAP:].first()
    columns = ["function", "current_name", *["error_type"] * sees_data]
    sizes = (
        (failing.filter(id__gt=beyond) if beyond else failing)
        .values_list(*columns)
        .annotate(size=Count("*"), retrying=Count("status", filter=Q(status=Status.RUNNING)))
        .order_by("-size", *columns)
    )
    found = {tuple(group): (size - retrying, retrying) for *group, size, retrying in sizes}
    shown = list(found)[:limit]
    newest_ids = [
        Subquery(failing.filter(**dict(zip(columns, group, strict=True))).values("id")[:1]) for group in shown
    ]
    newest = {
        tuple(getattr(row, column) for column in columns): row for row in Execution.objects.filter(id__in=newest_ids)
    }
    groups = [
        FailureGroup(group[0], group[1], group[2] if sees_data else None, *found[group], newest.get(group))
        for group in shown
    ]
    return Failures(groups, len(found) - len(shown), beyond is not None)
