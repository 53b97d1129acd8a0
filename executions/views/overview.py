from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.models import Execution, Function
from executions.models.job import JobStatus
from executions.queries import health, inbox, statistics
from executions.queries import overview as queries
from executions.services import bulk
from executions.views import chart
from executions.views.base import page, render

_FEW_GROUPS, _MOST_GROUPS = 6, 100


@page(Permission.SEE_CALLBACKS)
def overview(request: HttpRequest, who: Principal) -> HttpResponse:
    if not who.may(Permission.VIEW):
        return redirect("durable:approvals")
    rows, functions = who.scope(Execution.objects.all()), who.scope(Function.objects.order_by("name"), "name")
    limit = _MOST_GROUPS if "groups" in request.GET else _FEW_GROUPS
    context = {
        "counts": queries.counts(rows),
        "callbacks": queries.capped_count(inbox.waiting(who.functions)),
        "failures": queries.failures(lookup.executions(who), sees_data=who.sees_data, limit=limit),
        "health": health.check(rows),
        "chart": chart.outcomes(who.functions, statistics.period_named(request.GET.get("period"))),
        "has_functions": functions.exists(),
        "paused_functions": functions.filter(paused_at__isnull=False),
        "stalled_jobs": bulk.listed(who).filter(status__in=[JobStatus.TRIED, JobStatus.HALTED])[:3],
    }
    return render(request, "executions/overview/overview.html", context)
