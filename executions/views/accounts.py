"""Signing in and out, switching access, and the link that creates the first admin."""

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, resolve_url
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from executions.auth import first_admin, passwords, sign_ins, user_access
from executions.auth.principal import Permission, Principal
from executions.auth.throttle import Throttled
from executions.errors import Invalid
from executions.views import typed
from executions.views.base import page, public_page, render


def next_page(request: HttpRequest) -> str:
    """Where the visitor was going, if that is on this site."""
    target = request.POST.get("next") or request.GET.get("next", "")
    if not url_has_allowed_host_and_scheme(target, {request.get_host()}, request.is_secure()) or target[0] != "/":
        return reverse("durable:overview")
    return target


def _ways_in() -> dict[str, bool]:
    return {"by_password": sign_ins.by_password(), "by_provider": bool(sign_ins.provider())}


@public_page
def sign_in(request: HttpRequest) -> HttpResponse:
    target = next_page(request)
    if request.method != "POST" and sign_ins.is_signed_in(request):
        return redirect(target)
    # A LOGIN_URL that names this very page would send the visitor round for ever.
    if sign_ins.by_host() and resolve_url(settings.LOGIN_URL) != request.path:
        return redirect_to_login(request.build_absolute_uri(target) if "//" in str(settings.LOGIN_URL) else target)
    if sign_ins.by_host():
        sign_ins.require_passwords()
    problem, status = "", 200
    if request.method == "POST":
        try:
            if user := passwords.verified(request, request.POST.get("username", ""), request.POST.get("password", "")):
                auth.login(request, user)
                return redirect(target)
            problem = "Wrong username or password."
        except Throttled as refusal:
            problem, status = str(refusal), refusal.http_status
    context = {"next": target, "problem": problem, "no_admin": first_admin.is_needed()} | _ways_in()
    return render(request, "executions/accounts/sign_in.html", context, status=status)


@public_page
def sign_out(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        auth.logout(request)
    elif sign_ins.is_signed_in(request):
        return redirect("durable:overview")
    if not sign_ins.by_host() and not settings.LOGOUT_REDIRECT_URL:
        return redirect("durable:login")
    # A host project's pages may lead on to another site, where the security policy lets no form's redirect go. And
    # its LOGIN_URL may sign the visitor straight back in.
    response = render(request, "executions/accounts/signed_out.html")
    if settings.LOGOUT_REDIRECT_URL:
        response["Refresh"] = f"0; url={resolve_url(settings.LOGOUT_REDIRECT_URL)}"
    return response


@page(Permission.SEE_CALLBACKS)
def switch_access(request: HttpRequest, who: Principal) -> HttpResponse:
    if request.method != "POST":
        return redirect("durable:settings")
    user_access.switch(request, request.POST.get("access", ""))
    return redirect(next_page(request))


@public_page
def create_first_admin(request: HttpRequest, token: str) -> HttpResponse:
    first_admin.check(token)
    problem = ""
    if request.method == "POST":
        username = request.POST.get("username", "").strip()
        try:
            password = typed.new_password(request.POST)
            first_admin.create(token, username, password)
        except Invalid as refusal:
            problem = str(refusal)
        else:
            auth.login(request, passwords.verified(request, username, password))
            return redirect("durable:overview")
    return render(request, "executions/accounts/first_admin.html", {"problem": problem, "token": token} | _ways_in())
