"""The Retention page with its dialogs, erase, and the download of an export."""

import json
from dataclasses import asdict
from typing import Any
from urllib.parse import quote

from django.core.serializers.json import DjangoJSONEncoder
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.urls import path, reverse
from django.utils.http import content_disposition_header

from executions import limits
from executions.auth.principal import Permission, Principal
from executions.engine import clock
from executions.errors import Invalid
from executions.models import Process
from executions.retention import change as retention_change
from executions.services import actions, retention
from executions.views.base import done, page, render

_PURGE_SECONDS = 1
_LISTED = 100


@page()
def overview(request: HttpRequest, who: Principal) -> HttpResponse:
    context: dict[str, Any] = {"may_erase": _may_erase(who)}
    if who.may(Permission.ADMINISTER):
        schedulers = Process.objects.live(clock.now()).filter(role=Process.Role.SCHEDULER)
        context |= {"purge": retention.latest_purge(who), "has_scheduler": schedulers.exists()}
    if "X-Live" not in request.headers:  # a refresh wants only the progress bar
        context["functions"] = retention.stored(who)
    return render(request, "executions/retention/overview.html", context)


def _may_erase(who: Principal) -> bool:
    return who.may(Permission.ADMINISTER) and who.functions is None and who.sees_data


@page(Permission.ADMINISTER)
def purge(request: HttpRequest, who: Principal) -> HttpResponse:
    if request.method != "POST":
        return render(request, "executions/retention/purge.html", {"preview": retention.preview_purge(who)})
    retention.purge_for(who, _PURGE_SECONDS, request.POST.get("reason", ""))
    return done(request, "", reverse("durable:retention"))


@page(Permission.ADMINISTER)
def change(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    who.require(Permission.ADMINISTER, name)
    if request.method != "POST":
        lowest, highest = limits.CONFIGURATION["retention_days"]
        context = {"name": name, "days": retention_change.present_days(name), "lowest": lowest, "highest": highest}
        return render(request, "executions/retention/change.html", context)
    days = _days(request) if request.POST.get("days", "").strip() else None
    actions.configure_function(who, name, {"retention_days": days}, request.POST.get("reason", ""))
    message = f"New executions of {name} get a {retention_change.present_days(name)}-day retention."
    return done(request, message, reverse("durable:retention"))


@page(Permission.ADMINISTER)
def apply(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    if request.method != "POST":
        return render(request, "executions/retention/apply.html", {"preview": retention.preview_change(who, name)})
    changed = retention.apply_change(who, name, _days(request), request.POST.get("reason", "")).executions
    message = f"Changed the retention of {changed:,} execution{'s' * (changed != 1)}."
    return done(request, message, reverse("durable:retention"))


def _days(request: HttpRequest) -> int:
    typed = request.POST.get("days", "").strip()
    if not typed.isdecimal() or len(typed) > 9:
        raise Invalid(f"The retention must be a whole number of days, not {typed[:20]!r}.")
    return int(typed)


@page(Permission.ADMINISTER)
def erase(request: HttpRequest, who: Principal) -> HttpResponse:
    """The preview is a POST too, which keeps the value out of addresses, access logs and browser history."""
    context: dict[str, Any] = {"fields": retention.search_fields(who), "listed": _LISTED}
    if request.method == "POST":
        search, reason = request.POST.get("search", ""), request.POST.get("reason", "")
        receipt = retention.erase(who, search, reason, dry_run=request.POST.get("confirmed") != "yes")
        text = json.dumps(asdict(receipt), cls=DjangoJSONEncoder, indent=1)
        context |= {"receipt": receipt, "rows": sorted(receipt.rows.items()), "download": lambda: quote(text)}
    return render(request, "executions/retention/erase.html", context)


@page()
def export(request: HttpRequest, who: Principal, execution_id: str) -> Any:
    name, chunks = retention.export(who, execution_id)
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(chunks, content_type="application/json", headers=headers)


urlpatterns = [
    path("retention/", overview, name="retention"),
    path("retention/purge/", purge, name="purge"),
    path("retention/erase/", erase, name="erase"),
    path("retention/of/<str:name>/", change, name="change_retention"),
    path("retention/of/<str:name>/apply/", apply, name="apply_retention"),
    path("exports/<str:execution_id>/", export, name="export"),
]
