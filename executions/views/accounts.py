"""Signing in and out, and the link that creates the first admin."""

from django.contrib import auth
from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from executions.views.base import public_page, render


@public_page
def sign_in(request: HttpRequest) -> HttpResponse:
    target = request.POST.get("next") or request.GET.get("next", "")
    if not url_has_allowed_host_and_scheme(target, {request.get_host()}, request.is_secure()):
        target = reverse("durable:overview")
    form = AuthenticationForm(request, request.POST or None)
    if form.is_valid():
        auth.login(request, form.get_user())
        return redirect(target)
    problem = "Wrong username or password." if form.is_bound else ""
    return render(request, "executions/accounts/sign_in.html", {"next": target, "problem": problem})


@public_page
def sign_out(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        auth.logout(request)
    return redirect("durable:login")
