"""The dialog in which an admin chooses how long audit entries are kept: first the days, then their preview."""

from django.http import HttpRequest, HttpResponse
from django.urls import path, reverse

from executions.auth.principal import Permission, Principal
from executions.errors import Conflict
from executions.formats import durations
from executions.services import audit_retention
from executions.views import fresh_preview
from executions.views.base import done, page, render

_PREVIEW = "executions/alerts/audit_retention_preview.html"


@page(Permission.ADMINISTER)
def change(request: HttpRequest, who: Principal) -> HttpResponse:
    who.require_unlimited_admin()
    form = request.POST
    if "days" not in form:
        return render(request, "executions/alerts/audit_retention.html", {"days": audit_retention.days(who)})
    preview = audit_retention.change(who, durations.whole(form["days"], "The retention", "day"), dry_run=True)
    if preview.days == preview.days_before:
        return done(request, _kept_for(preview.days), reverse("durable:audit"))
    context = {"preview": preview, "shown": str(preview.days_before), "form": form}
    if "shown" not in form:
        return render(request, _PREVIEW, context)
    if form["shown"] != context["shown"]:
        refusal = Conflict("Nothing was done: someone has changed this since your preview. This is how it is now.")
        return fresh_preview.refuse(request, _PREVIEW, context, refusal)
    audit_retention.change(who, preview.days, form.get("reason", ""))
    return done(request, _kept_for(preview.days), reverse("durable:audit"))


def _kept_for(days: int | None) -> str:
    return f"Audit entries are kept for {'ever' if days is None else '1 day' if days == 1 else f'{days:,} days'}."


urlpatterns = [path("settings/audit/retention/", change, name="audit_retention")]
