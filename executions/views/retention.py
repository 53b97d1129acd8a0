"""The Retention page with its dialogs, erase, and the download of an export."""

import json
from dataclasses import asdict
from datetime import datetime
from typing import Any
from urllib.parse import quote

from django.core import signing
from django.core.serializers.json import DjangoJSONEncoder
from django.http import HttpRequest, HttpResponse, QueryDict, StreamingHttpResponse
from django.urls import path, reverse
from django.utils.http import content_disposition_header

from executions import limits
from executions.auth.principal import Permission, Principal
from executions.database import clock
from executions.engine import functions
from executions.errors import Conflict, Invalid
from executions.models import Process
from executions.retention.erase import NEAR_MATCHES_PER_VALUE, Receipt
from executions.retention.purge import Counted
from executions.services import actions, retention
from executions.views import fresh_preview
from executions.views.base import done, page, render

_PURGE_SECONDS = 1
_LISTED = 100
_HISTORY_PERIODS = (7, retention.HISTORY_DAYS, 90)


@page()
def overview(request: HttpRequest, who: Principal) -> HttpResponse:
    context: dict[str, Any] = {"may_erase": _may_erase(who)}
    if who.may(Permission.ADMINISTER):
        schedulers = Process.objects.live(clock.now()).filter(role=Process.Role.SCHEDULER)
        context |= {"purge": retention.latest_purge(who), "has_scheduler": schedulers.exists()}
    if "X-Live" not in request.headers:  # a refresh wants only the progress bar
        days = _whole(request.GET, "days") or retention.HISTORY_DAYS
        context |= {"functions": retention.stored(who), "history": retention.purge_history(who, days)}
        context |= {"history_days": days, "history_periods": _HISTORY_PERIODS}
    return render(request, "executions/retention/overview.html", context)


def _may_erase(who: Principal) -> bool:
    return who.may(Permission.ADMINISTER) and who.functions is None and who.sees_data


@page(Permission.ADMINISTER)
def purge(request: HttpRequest, who: Principal) -> HttpResponse:
    template = "executions/retention/purge.html"
    if request.method != "POST":
        return render(request, template, _purge_preview(who))
    try:
        if shown := _shown_purge(request, who):
            retention.check_purge(who, shown)
    except Conflict as refusal:
        return fresh_preview.refuse(request, template, _purge_preview(who), refusal)
    retention.purge_for(who, _PURGE_SECONDS, request.POST.get("reason", ""), shown)
    return done(request, "", reverse("durable:retention"))


def _purge_preview(who: Principal) -> dict[str, Any]:
    preview = retention.preview_purge(who)
    shown = signing.dumps([preview.at.isoformat(), preview.executions, preview.keys], salt=_purge_salt(who))
    return {"preview": preview, "shown": shown}


def _shown_purge(request: HttpRequest, who: Principal) -> Counted | None:
    """It is signed because its counts go into the audit trail, and its time decides what is deleted."""
    if "shown" not in request.POST:
        return None
    try:
        at, executions, keys = signing.loads(request.POST["shown"], salt=_purge_salt(who))
    except signing.BadSignature:
        raise Conflict("Nothing was purged: that preview no longer holds. This is a new one.") from None
    return Counted(datetime.fromisoformat(at), executions, keys)


def _purge_salt(who: Principal) -> str:
    return f"purge of {who.functions and sorted(who.functions)}"


@page(Permission.ADMINISTER)
def change(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    who.require(Permission.ADMINISTER, name)
    newest, template = functions.versions(name)[0], "executions/retention/change.html"
    override, (lowest, highest) = newest.function.retention_days, limits.CONFIGURATION["retention_days"]
    context = {
        "name": name,
        "override": override,
        "in_code": newest.retention_days,
        "lowest": lowest,
        "highest": highest,
    }
    if request.method != "POST":
        return render(request, template, context)
    if "shown" in request.POST and _whole(request.POST, "shown") != override:
        refusal = Conflict("Nothing was saved: someone has changed this retention meanwhile. This is its value now.")
        return fresh_preview.refuse(request, template, context, refusal)
    days = _whole(request.POST, "days")
    if days in (override, newest.configuration("retention_days")):
        return done(request, f"The retention of {name} is unchanged.", reverse("durable:retention"))
    actions.configure_function(who, name, {"retention_days": days}, request.POST.get("reason", ""))
    message = f"New executions of {name} get a {days or newest.retention_days}-day retention."
    return done(request, message, reverse("durable:retention"))


@page(Permission.ADMINISTER)
def apply(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    form, template = request.POST, "executions/retention/apply.html"
    if request.method != "POST":
        return render(request, template, {"preview": retention.preview_change(who, name)})
    if (days := _whole(form, "days")) is None:
        raise Invalid("Open the preview first.")
    try:
        changed = retention.apply_change(who, name, days, form.get("reason", ""), _whole(form, "expiring")).executions
    except Conflict as refusal:
        return fresh_preview.refuse(request, template, {"preview": retention.preview_change(who, name)}, refusal)
    message = f"Changed the retention of {changed:,} execution{'s' * (changed != 1)}."
    return done(request, message, reverse("durable:retention"))


def _whole(form: QueryDict, name: str) -> int | None:
    if not (typed := form.get(name, "").strip()):
        return None
    if not typed.isdecimal() or len(typed) > 9:
        raise Invalid(f"Give a whole number{' of days' * (name == 'days')}, not {typed[:20]!r}.")
    return int(typed)


@page(Permission.ADMINISTER)
def erase(request: HttpRequest, who: Principal) -> HttpResponse:
    """The preview is a POST too, which keeps the value out of addresses, access logs and browser history."""
    form, template = request.POST, "executions/retention/erase.html"
    search, dry_run = form.get("search", ""), form.get("confirmed") != "yes"
    context: dict[str, Any] = {"fields": retention.search_fields(who), "search": search}
    if request.method != "POST":
        return render(request, template, context)
    try:
        receipt = retention.erase(who, search, form.get("reason", ""), dry_run=dry_run, preview=form.get("preview", ""))
    except Conflict as refusal:
        return fresh_preview.refuse(
            request, template, context | _shown(retention.erase(who, search, dry_run=True)), refusal
        )
    except Invalid as refusal:  # the whole form is drawn again, so that no earlier preview stays under the message
        return fresh_preview.refuse(request, template, context, refusal)
    return render(request, template, context | _shown(receipt))


def _shown(receipt: Receipt) -> dict[str, Any]:
    return {
        "receipt": receipt,
        "rows": sorted(receipt.rows.items()),
        "download": lambda: quote(json.dumps(asdict(receipt), cls=DjangoJSONEncoder, indent=1)),
        "listed": _LISTED,
        "near_matches_per_value": NEAR_MATCHES_PER_VALUE,
    }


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
