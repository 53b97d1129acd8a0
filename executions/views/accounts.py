"""Signing in and out, and the link that creates the first admin."""

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, resolve_url
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from executions.auth import first_admin, passwords, sign_ins
from executions.auth.throttle import Throttled
from executions.errors import Invalid
from executions.views import typed
from executions.views.base import public_page, render


@public_page
def sign_in(request: HttpRequest) -> HttpResponse:
    target = request.POST.get("next") or request.GET.get("next", "")
    if not url_has_allowed_host_and_scheme(target, {request.get_host()}, request.is_secure()) or target[0] != "/":
        target = reverse("durable:overview")
    if request.method != "POST" and sign_ins.is_signed_in(request):
        return redirect(target)
    # A LOGIN_URL that names this very page would send the visitor round for ever.
    if not sign_ins.by_password() and resolve_url(settings.LOGIN_URL) != request.path:
        return redirect_to_login(request.build_absolute_uri(target) if "//" in str(settings.LOGIN_URL) else target)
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
    context = {"next": target, "problem": problem, "no_users": first_admin.is_needed()}
    return render(request, "executions/accounts/sign_in.html", context, status=status)


@public_page
def sign_out(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        auth.logout(request)
    return redirect(settings.LOGOUT_REDIRECT_URL or "durable:login")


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
    return render(request, "executions/accounts/first_admin.html", {"problem": problem})
