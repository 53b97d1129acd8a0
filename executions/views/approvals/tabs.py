"""What the inbox's tabs share: their filters, and the counts beside their names."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest

from executions.auth.principal import Principal
from executions.errors import NotFound
from executions.models import Callback
from executions.queries import inbox

COUNTED = 1000


def filtered(request: HttpRequest, who: Principal, rows: QuerySet[Callback], kind: inbox.Kind) -> QuerySet[Callback]:
    rows = inbox.of_kind(who.scope_callbacks(rows), kind)
    if text := request.GET.get("execution", "").strip():
        try:
            rows = rows.filter(execution_id=UUID(text))
        except ValueError:
            raise NotFound(f"{text[:80]!r} is not an execution id.") from None
    if function := request.GET.get("function", "").strip():
        rows = rows.filter(function=function)
    return rows.filter(group__in=["", *who.groups]) if request.GET.get("mine") else rows


def context(request: HttpRequest, who: Principal) -> dict[str, Any]:
    """`counts` stop one past `counted`."""
    waiting = inbox.waiting(who.functions).order_by()
    counts = {kind: filtered(request, who, waiting, kind)[: COUNTED + 1].count() for kind in inbox.KINDS}
    return {"counts": counts, "counted": COUNTED}
