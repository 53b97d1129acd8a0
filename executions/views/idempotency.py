"""The idempotency keys page."""

from dataclasses import fields

from django.http import HttpRequest, HttpResponse
from django.urls import path, reverse

from executions.auth.principal import Permission, Principal
from executions.queries.idempotency_keys import STATES, Filters, Kind
from executions.services import idempotency_keys
from executions.views import fresh_preview
from executions.views.base import done, page, render

_PAGE_SIZE = 50


@page()
def keys(request: HttpRequest, who: Principal) -> HttpResponse:
    filters = Filters(**{field.name: request.GET.get(field.name, "") for field in fields(Filters)})
    context = {
        "filters": filters,
        "filtered": filters != Filters(),
        "found": idempotency_keys.search(who, filters, request.GET.get("cursor"), _PAGE_SIZE),
        "kinds": Kind.choices,
        "states": STATES,
    }
    return render(request, "executions/idempotency/keys.html", context)


@page(Permission.ADMINISTER)
def release(request: HttpRequest, who: Principal, key_id: str) -> HttpResponse:
    key = idempotency_keys.get(who, key_id)
    if dialog := fresh_preview.unless_confirmed(request, "executions/idempotency/release.html", key=key):
        return dialog
    idempotency_keys.release(who, key_id, request.POST.get("reason", ""))
    unless = ", unless it is sent under the first execution's name" if key.name_in_use else ""
    return done(request, f"Released. The next event with that key does the work again{unless}.", _back(request))


@page(Permission.ADMINISTER)
def erase(request: HttpRequest, who: Principal, key_id: str) -> HttpResponse:
    if dialog := fresh_preview.unless_confirmed(
        request, "executions/idempotency/erase.html", key=idempotency_keys.get(who, key_id)
    ):
        return dialog
    idempotency_keys.erase_result(who, key_id, request.POST.get("reason", ""))
    return done(request, "Erased the idempotency key's text and stored result.", _back(request))


def _back(request: HttpRequest) -> str:
    """The dialogs' addresses carry the list's filters."""
    return f"{reverse('durable:idempotency_keys')}?{request.GET.urlencode()}".removesuffix("?")


urlpatterns = [
    path("idempotency/", keys, name="idempotency_keys"),
    path("idempotency/<str:key_id>/release/", release, name="release_key"),
    path("idempotency/<str:key_id>/erase/", erase, name="erase_key"),
]
