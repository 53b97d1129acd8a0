"""Single sign-on: the way to the provider and back, and the Settings page of the provider and of groups' roles."""

from typing import Any

from django.contrib import auth
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils.http import urlencode

from executions.auth import choices, first_admin, grants, group_roles, invitations, oidc, sign_ins, sign_on
from executions.auth.principal import Permission, Principal
from executions.errors import NotFound, Refused
from executions.models.member import GroupRole
from executions.notifications import links
from executions.queries import paging
from executions.views import accounts, grant_form
from executions.views.base import done, is_htmx, page, public_page, render
from executions.views.listing import PAGE_SIZE


@public_page
def begin(request: HttpRequest) -> HttpResponse:
    """It is reached by a link, because the pages' security policy lets no form lead to another site."""
    provider = _provider()
    note = {"next": accounts.next_page(request), "first_admin": request.GET.get("first_admin", "")}
    if note["first_admin"]:
        first_admin.check(note["first_admin"])
    try:
        url = oidc.begin(request, provider, _redirect_uri(request), note, ask_again="another" in request.GET)
    except Refused as refusal:
        return _failure(request, refusal, note)
    return HttpResponseRedirect(url)


@public_page
def finish(request: HttpRequest) -> HttpResponse:
    provider, note = _provider(), {}
    try:
        note = oidc.note_of(request, provider)
        identity = oidc.finish(request, provider)
        user = sign_on.admit(identity, note["first_admin"])
    except sign_on.NoAccess as refusal:
        auth.logout(request)
        about = {"identity": identity, "id": invitations.SUBJECT + identity.subject, "claim": provider.groups_claim}
        return _failure(request, refusal, note, about)
    except Refused as refusal:
        if isinstance(refusal, oidc.NotBegunHere) and sign_ins.is_signed_in(request):
            return redirect("durable:overview")  # they have gone back in their history
        return _failure(request, refusal, note)
    auth.login(request, user)
    request.session.set_expiry(provider.session_hours * 3600)
    return redirect(note["next"])


def _provider() -> sign_ins.Provider:
    if provider := sign_ins.provider():
        return provider
    raise NotFound("Single sign-on is not set up here.")


def _redirect_uri(request: HttpRequest) -> str:
    return links.absolute(reverse("durable:sign_on_finish"), f"{request.scheme}://{request.get_host()}")


def _failure(
    request: HttpRequest, refusal: Refused, note: dict[str, str], about: dict[str, Any] | None = None
) -> HttpResponse:
    token = note.get("first_admin") if first_admin.is_needed() else ""
    query = {name: value for name, value in (note | {"first_admin": token}).items() if value}
    context = {
        "problem": str(refusal),
        "again": f"{reverse('durable:sign_on_begin')}?{urlencode(query)}",
        "denied": refusal.http_status == 403,
        "by_password": sign_ins.by_password(),
        "next": note.get("next", ""),
    }
    return render(
        request, "executions/accounts/not_signed_in.html", context | (about or {}), status=refusal.http_status
    )


@page(Permission.ADMINISTER)
def overview(request: HttpRequest, who: Principal) -> HttpResponse:
    found = paging.page(group_roles.listed(who), ("name", "source"), request.GET.get("cursor"), PAGE_SIZE)
    context = {
        "page": found,
        "provider": sign_ins.provider(),
        "redirect_uri": _redirect_uri(request),
        "by_password": sign_ins.by_password(),
    }
    return render(request, "executions/settings/sign_on.html", context)


@page(Permission.ADMINISTER)
def check_provider(request: HttpRequest, who: Principal) -> HttpResponse:
    who.require_unlimited_admin()
    provider = sign_ins.provider()
    context = {"provider": provider, "problem": provider and oidc.problem(provider)}
    return render(request, "executions/settings/provider_check.html", context)


@page(Permission.ADMINISTER)
def add_role(request: HttpRequest, who: Principal) -> HttpResponse:
    who.require_unlimited_admin()
    if request.method != "POST":
        known = sorted(choices.provider_groups() if sign_ins.provider() else choices.django_groups(), key=str.casefold)
        return render(request, "executions/settings/group_role.html", grant_form.fields() | {"known": known})
    form = request.POST
    added = group_roles.create(who, form.get("source", ""), form.get("name", ""), **grant_form.read(form))
    return done(request, f"Gave {added.name} a role.", reverse("durable:sign_on"))


@page(Permission.ADMINISTER)
def edit_role(request: HttpRequest, who: Principal, id: str) -> HttpResponse:
    if request.method != "POST":
        return _dialog(request, "group_role", group_roles.get(who, id))
    try:
        saved = group_roles.update(who, id, revision=request.POST.get("revision", ""), **grant_form.read(request.POST))
    except grants.Changed as refusal:
        return _dialog(request, "group_role", group_roles.get(who, id), refusal)
    return done(request, f"Saved {saved.name}.", grant_form.page_after(request, "durable:sign_on"))


@page(Permission.ADMINISTER)
def remove_role(request: HttpRequest, who: Principal, id: str) -> HttpResponse:
    removed = group_roles.get(who, id)
    if request.method != "POST":
        return _dialog(request, "remove_group_role", removed)
    try:
        group_roles.remove(who, id, request.POST.get("reason", ""), request.POST.get("revision", ""))
    except grants.Changed as refusal:
        return _dialog(request, "remove_group_role", group_roles.get(who, id), refusal)
    return done(request, f"Removed the role of {removed.name}.", grant_form.page_after(request, "durable:sign_on"))


def _dialog(request: HttpRequest, template: str, row: GroupRole, refusal: grants.Changed | None = None) -> HttpResponse:
    problem = refusal and f"{refusal} It now shows the group's present role."
    context = {"group": row, "revision": group_roles.revision(row), "problem": problem} | grant_form.fields(row)
    status = refusal.http_status if refusal and not is_htmx(request) else 200
    return render(request, f"executions/settings/{template}.html", context, status=status)


urlpatterns = [
    path("accounts/oidc/", begin, name="sign_on_begin"),
    path("accounts/oidc/callback/", finish, name="sign_on_finish"),
    path("settings/switch/", accounts.switch_access, name="access_switch"),
    path("settings/sign-on/", overview, name="sign_on"),
    path("settings/sign-on/check/", check_provider, name="sign_on_check"),
    path("settings/group-roles/add/", add_role, name="group_role_add"),
    path("settings/group-roles/<str:id>/edit/", edit_role, name="group_role_edit"),
    path("settings/group-roles/<str:id>/remove/", remove_role, name="group_role_remove"),
]
