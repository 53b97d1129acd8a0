"""Settings: one's own password, users, keys and the audit trail."""

from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.urls import reverse

from executions.auth import api_keys, audit_trail, passwords, users
from executions.auth.principal import Permission, Principal
from executions.engine import clock
from executions.errors import NotFound
from executions.formats import times
from executions.models import Role
from executions.queries import paging
from executions.views import typed
from executions.views.base import done, page, render
from executions.views.listing import PAGE_SIZE

_ROLES = {
    Role.VIEWER.value: "Sees executions and changes nothing.",
    Role.APPROVER.value: "Sees and answers waiting callbacks, and nothing else.",
    Role.OPERATOR.value: "Also starts, stops, retries, pauses and answers.",
    Role.ADMIN.value: "Also configures, deletes, purges, and manages users and keys.",
}
_NEW_GRANT = {"role": Role.VIEWER.value, "sees_data": True}


def _grant(form: QueryDict) -> dict[str, Any]:
    return {
        "role": form.get("role", ""),
        "functions": typed.names(form.get("functions", "")) or None,
        "sees_data": "sees_data" in form,
        "groups": typed.names(form.get("groups", "")),
        "reason": form.get("reason", ""),
    }


@page(Permission.SEE_CALLBACKS)
def account(request: HttpRequest, who: Principal) -> HttpResponse:
    if request.method != "POST":
        return render(request, "executions/settings/account.html", {"role": _ROLES[who.role]})
    passwords.change(request, who, request.POST.get("current", ""), typed.new_password(request.POST))
    return done(request, "Your password is changed, and you are signed out everywhere else.", request.path)


@page(Permission.ADMINISTER)
def user_list(request: HttpRequest, who: Principal) -> HttpResponse:
    accounts = [users.describe(user) for user in users.listed(who)]
    return render(request, "executions/settings/users.html", {"accounts": accounts})


@page(Permission.ADMINISTER)
def add_user(request: HttpRequest, who: Principal) -> HttpResponse:
    who.require_unlimited_admin()
    if request.method != "POST":
        return render(request, "executions/settings/user.html", {"grant": _NEW_GRANT, "roles": _ROLES})
    form = request.POST
    added = users.create(who, form.get("username", ""), form.get("password"), **_grant(form))
    return done(request, f"Added {added.username}.", reverse("durable:users"))


@page(Permission.ADMINISTER)
def edit_user(request: HttpRequest, who: Principal, username: str) -> HttpResponse:
    edited, form = users.get(who, username), request.POST
    if request.method != "POST":
        return render(request, "executions/settings/user.html", {"account": edited, "grant": edited, "roles": _ROLES})
    active = "active" in form if edited.managed else users.UNCHANGED
    users.update(who, username, password=form.get("password") or users.UNCHANGED, active=active, **_grant(form))
    # An admin who has just limited themselves could not open the list of users.
    route = "durable:settings" if edited.username == who.name else "durable:users"
    return done(request, f"Saved {edited.username}.", reverse(route))


@page(Permission.ADMINISTER)
def remove_user(request: HttpRequest, who: Principal, username: str) -> HttpResponse:
    if request.method != "POST":
        return render(request, "executions/settings/remove_user.html", {"account": users.get(who, username)})
    users.remove(who, username, request.POST.get("reason", ""))
    return done(request, f"Removed {username}.", reverse("durable:users"))


@page(Permission.ADMINISTER)
def key_list(request: HttpRequest, who: Principal) -> HttpResponse:
    found = paging.page(api_keys.listed(who), "-id", request.GET.get("cursor"), PAGE_SIZE)
    context = {"page": found, "keys": [(key, api_keys.state(key)) for key in found.items]}
    return render(request, "executions/settings/keys.html", context)


@page(Permission.ADMINISTER)
def create_key(request: HttpRequest, who: Principal) -> HttpResponse:
    who.require_unlimited_admin()
    if request.method != "POST":
        return render(request, "executions/settings/key.html", {"grant": _NEW_GRANT, "roles": _ROLES})
    form, expires = request.POST, request.POST.get("expires", "").strip()
    expires_at = times.parse(expires, "The expiry", clock.now(), end_of_day=True) if expires else None
    credentials = api_keys.create(who, form.get("name", ""), expires_at=expires_at, **_grant(form))
    return render(request, "executions/settings/key_created.html", {"credentials": credentials})


@page(Permission.ADMINISTER)
def revoke_key(request: HttpRequest, who: Principal, access_key_id: str) -> HttpResponse:
    if request.method == "POST":
        revoked = api_keys.revoke(who, access_key_id, request.POST.get("reason", ""))
        return done(request, f"Revoked {revoked.name}.", reverse("durable:keys"))
    key = api_keys.listed(who).filter(access_key_id=access_key_id).first()
    if key is None:
        raise NotFound("There is no key with this access key id.")
    return render(request, "executions/settings/revoke_key.html", {"key": key})


@page(Permission.ADMINISTER)
def audit(request: HttpRequest, who: Principal) -> HttpResponse:
    actor, action, function = (request.GET.get(name, "").strip() for name in ("actor", "action", "function"))
    entries = audit_trail.entries(who, actor=actor, action=action.replace(" ", "_"), function=function)
    found = paging.page(entries, "-id", request.GET.get("cursor"), PAGE_SIZE)
    context = {"page": found, "entries": [(entry, audit_trail.reason(who, entry)) for entry in found.items]}
    return render(request, "executions/settings/audit.html", context)
