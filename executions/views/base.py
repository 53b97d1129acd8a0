"""What every page shares: sign-in, the permission check, security headers, and showing a refusal."""

import re
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from executions.auth import principal
from executions.auth.principal import Permission, Principal
from executions.engine import clock
from executions.errors import Forbidden, Invalid, Refused, TooLarge
from executions.views import navigation

View = Callable[..., HttpResponseBase]
_UNPRINTABLE = re.compile("[\x00\ud800-\udfff]")
_HEADINGS = {403: "You don't have access to this", 404: "Not found"}


def public_page(view: View) -> View:
    """A page that needs no sign-in. Whatever it refuses is shown to the user."""
    protected = csrf_protect(view)

    @wraps(view)
    def secured(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            _check_text(request)
            response = protected(request, **arguments)
        except Refused as refusal:
            response = _refuse(request, refusal)
        response["Content-Security-Policy"] = _policy()
        response["X-Content-Type-Options"] = "nosniff"
        response["Referrer-Policy"] = "same-origin"
        return response

    return never_cache(require_http_methods(["GET", "HEAD", "POST"])(secured))


def page(permission: Permission = Permission.VIEW) -> Callable[[View], View]:
    """For `view(request, who, **url_arguments)`, which only a signed-in user with this permission reaches."""

    def decorate(view: View) -> View:
        @wraps(view)
        def signed_in(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                if is_htmx(request):
                    return HttpResponse("Your sign-in has expired.", content_type="text/plain", status=401)
                return redirect_to_login(request.get_full_path(), reverse("durable:login"))
            who = principal.of_user(request.user)
            if who is None:
                raise Forbidden("Your account has no role here. Ask an admin to give you one.")
            request.durable_principal = who  # type: ignore[attr-defined]
            who.require(permission)
            return view(request, who, **arguments)

        return public_page(signed_in)

    return decorate


def render(
    request: HttpRequest, template: str, context: Mapping[str, Any] | None = None, *, status: int = 200
) -> HttpResponse:
    """Templates also get `who`, `can`, `now`, `request` and `htmx`. Text that UTF-8 can't hold is shown escaped."""
    who: Principal | None = getattr(request, "durable_principal", None)
    shared = {
        "request": request,
        "who": who,
        "can": {permission.name.lower(): bool(who and who.may(permission)) for permission in Permission},
        "now": clock.now(),
        "htmx": is_htmx(request),
        "navigation": lambda: navigation.links(request, who) if who else [],
        # A background refresh must not use up a message that is meant for the next page.
        "toasts": () if is_htmx(request) else messages.get_messages(request),
    }
    html = render_to_string(template, shared | dict(context or {}), request)
    return HttpResponse(_UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", html), status=status)


def done(request: HttpRequest, message: str, url: str) -> HttpResponse:
    """After an act: go to `url` and say there what happened."""
    if message:
        messages.success(request, message)
    return HttpResponseClientRedirect(url) if is_htmx(request) else HttpResponseRedirect(url)


def is_htmx(request: HttpRequest) -> bool:
    return request.headers.get("HX-Request") == "true"


def _check_text(request: HttpRequest) -> None:
    try:
        sent = [text for fields in (request.GET, request.POST) for _, texts in fields.lists() for text in texts]
    except (RequestDataTooBig, TooManyFieldsSent):
        raise TooLarge("The form is larger than this server accepts.") from None
    if any("\x00" in text for text in (request.path, *sent)):
        raise Invalid("The request holds a NUL byte.")


def _refuse(request: HttpRequest, refusal: Refused) -> HttpResponse:
    status = refusal.http_status
    if not is_htmx(request):
        context = {"heading": _HEADINGS.get(status, "That didn't work"), "message": str(refusal)}
        return render(request, "executions/refused.html", context, status=status)
    # app.js shows this in the form that was sent, which keeps what was typed. A mistake in a form is an ordinary
    # answer: browsers would log any other status as an error.
    text = str(refusal).encode(errors="backslashreplace")
    headers = {"HX-Reswap": "none", "HX-Push-Url": "false", "X-Refused": str(status)}
    return HttpResponse(text, "text/plain; charset=utf-8", status if status in _HEADINGS else 200, headers=headers)


def _policy() -> str:
    ours = f"'self' {urlsplit(settings.STATIC_URL or '').netloc}".strip()
    return (
        f"default-src 'none'; script-src {ours}; style-src {ours}; img-src {ours}; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
