"""Settings: one's own password, users, API keys and the audit trail."""

from typing import Any
from uuid import UUID, uuid4

from django.contrib.auth import get_user_model
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from executions.auth import api_keys, audit_trail, choices, grants, passwords, sign_ins, user_access, users
from executions.auth.principal import Permission, Principal
from executions.database import clock
from executions.errors import Invalid, NotFound
from executions.formats import times
from executions.models import AuditEntry
from executions.queries import paging
from executions.views import grant_form, typed
from executions.views.base import done, is_htmx, page, render
from executions.views.listing import PAGE_SIZE


@page(Permission.SEE_CALLBACKS)
def account(request: HttpRequest, who: Principal) -> HttpResponse:
    if request.method != "POST":
        context = {
            "role": "Sees executions, and answers approvals." if who.also_approver else grant_form.ROLES[who.role],
            "by_password": sign_ins.by_password() and not users.uses_provider(request.user),
            "provider_groups": getattr(getattr(request.user, "durable_member", None), "provider_groups", None),
        }
        return render(request, "executions/settings/account.html", context)
    passwords.change(request, who, request.POST.get("current", ""), typed.new_password(request.POST))
    return done(request, "Your password is changed, and you are signed out everywhere else.", request.path)


@page(Permission.ADMINISTER)
def user_list(request: HttpRequest, who: Principal) -> HttpResponse:
    model: Any = get_user_model()
    found = paging.page(users.listed(who), model.USERNAME_FIELD, request.GET.get("cursor"), PAGE_SIZE)
    roles, invited = user_access.group_roles(), () if found.previous else users.invited(who)
    accounts = [users.describe(user, roles) for user in (*invited, *found.items)]
    return render(request, "executions/settings/users.html", {"accounts": accounts, "page": found})


@page(Permission.ADMINISTER)
def add_user(request: HttpRequest, who: Principal) -> HttpResponse:
    who.require_unlimited_admin()
    if request.method != "POST":
        return render(request, "executions/settings/user.html", grant_form.fields())
    form = request.POST
    username, email = form.get("username", ""), form.get("email", "")
    added = users.create(who, username, form.get("password"), email=email, **grant_form.read(form))
    later = " They have no account yet, and get this role when they first sign in." if added.invited else ""
    return done(request, f"Added {added.username}.{later}", reverse("durable:users"))


@page(Permission.ADMINISTER)
def edit_user(request: HttpRequest, who: Principal, username: str) -> HttpResponse:
    edited, form = users.get(who, username), request.POST
    if request.method != "POST":
        return _user_dialog(request, "user", edited)
    changes = grant_form.read(form)
    if edited.managed:
        changes["active"] = "active" in form
    if form.get("password"):
        changes["password"] = form["password"]
    if "email" in form:
        changes["email"] = form["email"]
    try:
        users.update(who, username, revision=form.get("revision", ""), **changes)
    except grants.Changed as refusal:
        return _user_dialog(request, "user", users.get(who, username), refusal)
    return done(request, f"Saved {edited.username}.", grant_form.page_after(request, "durable:users"))


@page(Permission.ADMINISTER)
def remove_user(request: HttpRequest, who: Principal, username: str) -> HttpResponse:
    if request.method != "POST":
        return _user_dialog(request, "remove_user", users.get(who, username))
    try:
        users.remove(who, username, request.POST.get("reason", ""), request.POST.get("revision", ""))
    except grants.Changed as refusal:
        return _user_dialog(request, "remove_user", users.get(who, username), refusal)
    return done(request, f"Removed {username}.", reverse("durable:users"))


def _user_dialog(
    request: HttpRequest, template: str, account: users.Account, refusal: grants.Changed | None = None
) -> HttpResponse:
    context = {"account": account, "problem": refusal and f"{refusal} It now shows their present access."}
    status = refusal.http_status if refusal and not is_htmx(request) else 200
    return render(request, f"executions/settings/{template}.html", context | grant_form.fields(account), status=status)


@page(Permission.ADMINISTER)
def key_list(request: HttpRequest, who: Principal) -> HttpResponse:
    found = paging.page(api_keys.listed(who), "-id", request.GET.get("cursor"), PAGE_SIZE)
    context = {"page": found, "keys": [(key, api_keys.state(key), api_keys.owner(key)) for key in found.items]}
    return render(request, "executions/settings/keys.html", context)


@page(Permission.ADMINISTER)
def create_key(request: HttpRequest, who: Principal) -> HttpResponse:
    who.require_unlimited_admin()
    # Their access can end somewhere else, where nobody would think of revoking the API keys that they made here.
    creator = users.describe(request.user)
    asks_use = bool(creator.subject or creator.group_roles)
    if request.method != "POST":
        context = {"form_id": uuid4(), "asks_use": asks_use, "uses_provider": bool(creator.subject)}
        return render(request, "executions/settings/key.html", grant_form.fields() | context)
    form, expires = request.POST, request.POST.get("expires", "").strip()
    expires_at = times.parse(expires, "The expiry", clock.now(), end_of_day=True) if expires else None
    try:
        form_id = UUID(form.get("form_id", ""))
    except ValueError:
        raise Invalid("This form is incomplete. Open it again.") from None
    try:
        grant: dict[str, Any] = grant_form.read(form) | {"personal": asks_use and form.get("use") != "service"}
        credentials = api_keys.create(who, form.get("name", ""), expires_at=expires_at, form_id=form_id, **grant)
    except api_keys.AlreadyCreated as repeat:
        return render(request, "executions/settings/key_exists.html", {"key": repeat.key})
    return render(request, "executions/settings/key_created.html", {"credentials": credentials})


@page(Permission.ADMINISTER)
def revoke_key(request: HttpRequest, who: Principal, access_key_id: str) -> HttpResponse:
    if request.method == "POST":
        revoked = api_keys.revoke(who, access_key_id, request.POST.get("reason", ""))
        return done(request, f"Revoked {revoked.name}.", reverse("durable:keys"))
    key = api_keys.listed(who).filter(access_key_id=access_key_id).first()
    if key is None:
        raise NotFound("There is no API key with this access key id.")
    return render(request, "executions/settings/revoke_key.html", {"key": key, "state": api_keys.state(key)})


@page(Permission.ADMINISTER)
def audit(request: HttpRequest, who: Principal) -> HttpResponse:
    actor, action, function = (request.GET.get(name, "") for name in ("actor", "action", "function"))
    # What is typed matches any part of a name. A click on a name asks for exactly that one, unless text was typed too.
    partial = "exact" not in request.GET
    entries = audit_trail.entries(who, actor=actor, action=action, function=function, partial=partial)
    found = paging.page(entries, "-id", request.GET.get("cursor"), PAGE_SIZE)
    names = audit_trail.operation_names(found.items)
    context = {
        "page": found,
        "narrowed": partial and bool(actor or action or function),
        "entries": [(entry, audit_trail.reason(who, entry), _details(entry, names)) for entry in found.items],
        "functions": sorted(filter(who.covers, choices.functions())),
    }
    return render(request, "executions/settings/audit.html", context)


def _details(entry: AuditEntry, names: dict[tuple[UUID | None, str], str]) -> dict[str, Any]:
    """With each operation's name in place of its id."""
    details = {name: value for name, value in (entry.details or {}).items() if value is not None and name != "job"}
    for name in details.keys() & audit_trail.OPERATION_DETAILS:
        ids = audit_trail.operation_ids(details[name])
        details[name] = [names.get((entry.execution_id, id), "no longer kept") for id in ids]
    return details
