"""Settings → Alerts: the destinations, their deliveries, and sending a test."""

from django.http import HttpRequest, HttpResponse
from django.urls import path, reverse

from executions import conf
from executions.auth.principal import Permission, Principal
from executions.database import clock
from executions.models import Process
from executions.notifications import mail
from executions.queries import paging
from executions.services import alerts
from executions.views.base import done, page, render
from executions.views.listing import PAGE_SIZE

_LATEST = 5


@page(Permission.ADMINISTER)
def destinations(request: HttpRequest, who: Principal) -> HttpResponse:
    context = {
        "destinations": [(each, list(alerts.deliveries(who, each.name)[:_LATEST])) for each in alerts.listed(who)],
        "unknown": alerts.undelivered_elsewhere(who),
        "has_mail": mail.is_configured(),
        "has_public_url": bool(conf.text("DURABLE_PUBLIC_URL")),
        "has_scheduler": _has_scheduler(),
    }
    return render(request, "executions/alerts/destinations.html", context)


@page(Permission.ADMINISTER)
def deliveries(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    found = paging.page(alerts.deliveries(who, name), alerts.NEWEST_FIRST, request.GET.get("cursor"), PAGE_SIZE)
    context = {"destination": alerts.get(who, name), "page": found, "has_scheduler": _has_scheduler()}
    return render(request, "executions/alerts/deliveries.html", context)


@page(Permission.ADMINISTER)
def send_test(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    if request.method != "POST":
        return render(request, "executions/alerts/test.html", {"destination": alerts.get(who, name)})
    alerts.send_test(who, name, request.POST.get("to", ""), request.POST.get("reason", ""))
    return done(request, f"A test is queued for {name}.", reverse("durable:destination", args=[name]))


def _has_scheduler() -> bool:
    return Process.objects.live(clock.now()).filter(role=Process.Role.SCHEDULER).exists()


urlpatterns = [
    path("settings/alerts/", destinations, name="alerts"),
    path("settings/alerts/destinations/<str:name>/", deliveries, name="destination"),
    path("settings/alerts/destinations/<str:name>/test/", send_test, name="destination_test"),
]
