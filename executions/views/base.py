"""What every page shares: sign-in, the permission check, security headers, and showing a refusal."""

import logging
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
from django.middleware.csrf import get_token
from django.template import RequestContext
from django.template.loader import get_template, render_to_string
from django.urls import reverse
from django.utils.http import escape_leading_slashes, url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from executions.auth import invitations, sign_ins, user_access, users
from executions.auth.principal import Permission, Principal
from executions.database import clock
from executions.database.outages import OUTAGE
from executions.errors import Forbidden, Invalid, Refused, TooLarge
from executions.queries.paging import BadCursor
from executions.tracing import callers
from executions.views import csrf, navigation

logger = logging.getLogger(__name__)
View = Callable[..., HttpResponseBase]
_UNPRINTABLE = re.compile("[\x00\ud800-\udfff]")
_HEADINGS = {403: "You don't have access to this", 404: "Not found"}
_PLAIN_TEXT = "text/plain; charset=utf-8"
_NO_ROLE = "Your account has no role here, nor has any of your groups. Ask an admin for one."
_SIGN_IN_AGAIN = " If you have joined a group at your provider, sign out and in again."
_BAD_CURSOR = "A link to a later page of a list works for 24 hours, and only if it is whole. Start from the first page."
_UNAVAILABLE = "The database is not answering, or is read-only. Try again shortly."


def public_page(view: View) -> View:
    """A page that needs no sign-in. Whatever it refuses is shown to the user."""
    protected: View = csrf.protect(view)

    @wraps(view)
    def secured(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            _check_text(request)
            with callers.request(request.headers):
                return _with_headers(protected(request, **arguments))
        except Refused as refusal:
            return refusal_page(request, refusal)
        except OUTAGE as error:
            return _unavailable(request, error)

    # Exempt from the project's CSRF middleware only because `csrf.protect` makes the same check.
    return csrf_exempt(never_cache(require_http_methods(["GET", "HEAD", "POST"])(secured)))


def page(permission: Permission = Permission.VIEW) -> Callable[[View], View]:
    """For `view(request, who, **url_arguments)`, which only a signed-in user with this permission reaches."""

    def decorate(view: View) -> View:
        @wraps(view)
        def signed_in(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            if not sign_ins.is_signed_in(request):
                if is_htmx(request):
                    return HttpResponse("Your sign-in has expired.", content_type="text/plain", status=401)
                return redirect_to_login(request.get_full_path(), reverse("durable:login"))
            who = _identify(request)
            if who is None:
                raise Forbidden(_NO_ROLE + (_SIGN_IN_AGAIN if users.uses_provider(request.user) else ""))
            who.require(permission)
            return view(request, who, **arguments)

        return public_page(signed_in)

    return decorate


def _identify(request: HttpRequest) -> Principal | None:
    if sign_ins.by_host():
        invitations.accept_in_host_project(request.user)
    accesses = {user_access.id_of(access): access for access in user_access.of_user(request.user)}
    who = user_access.in_use(request, accesses)
    vars(request).update(durable_principal=who, durable_accesses=accesses)
    return who


def render(
    request: HttpRequest, template: str, context: Mapping[str, Any] | None = None, *, status: int = 200
) -> HttpResponse:
    """Templates also get `who`, `can`, `now`, `request` and `htmx`. Text that UTF-8 can't hold is shown escaped."""
    who: Principal | None = getattr(request, "durable_principal", None)
    shared = {
        "request": request,
        "who": who,
        "accesses": getattr(request, "durable_accesses", {}),
        "can": {permission.name.lower(): bool(who and who.may(permission)) for permission in Permission},
        "now": clock.now(),
        "htmx": is_htmx(request),
        "navigation": lambda: navigation.links(request, who) if who else [],
        # A background refresh must not use up a message that is meant for the next page.
        "toasts": () if is_htmx(request) else messages.get_messages(request),
    }
    # A host project's language would write 0.5 as 0,5 and 86400 as 86.400, in form values and drawings too.
    variables = RequestContext(request, use_l10n=False)
    variables.push(shared | dict(context or {}))
    html = get_template(template).template.render(variables)  # type: ignore[attr-defined]
    return HttpResponse(_UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", html), status=status)


def done(request: HttpRequest, message: str, url: str) -> HttpResponse:
    """After an action: go to `url` and say there what happened."""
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


def refusal_page(request: HttpRequest, refusal: Refused) -> HttpResponseBase:
    try:
        return _with_headers(_refusal_text(request, refusal) if is_htmx(request) else _refusal_html(request, refusal))
    except OUTAGE as error:
        return _unavailable(request, error)


def _refusal_html(request: HttpRequest, refusal: Refused) -> HttpResponse:
    if not hasattr(request, "durable_principal") and sign_ins.is_signed_in(request):
        _identify(request)
    context = {"heading": _HEADINGS.get(refusal.http_status, "That didn't work"), "message": str(refusal)}
    if isinstance(refusal, csrf.StaleForm):
        context |= {"heading": "This form is out of date", "again": _page_shown(request)}
    elif isinstance(refusal, BadCursor):
        context |= {"heading": "This link to a later page no longer works", "message": _BAD_CURSOR, "restart": "yes"}
    elif refusal.http_status in _HEADINGS and len(getattr(request, "durable_accesses", ())) > 1:
        context["may_switch"] = _page_shown(request)
    return render(request, "executions/refused.html", context, status=refusal.http_status)


def _refusal_text(request: HttpRequest, refusal: Refused) -> HttpResponse:
    """app.js shows this in the form that was sent, which keeps what was typed."""
    status = refusal.http_status
    text = (_BAD_CURSOR if isinstance(refusal, BadCursor) else str(refusal)).encode(errors="backslashreplace")
    headers = {"HX-Reswap": "none", "HX-Push-Url": "false", "X-Refused": str(status)}
    if isinstance(refusal, csrf.StaleForm):
        # Only a script of this origin can read it. The next press of the button then works.
        headers["X-CSRFToken"] = get_token(request)
    # A mistake in a form is an ordinary answer: browsers would log any other status as an error.
    return HttpResponse(text, _PLAIN_TEXT, status if status in _HEADINGS else 200, headers=headers)


def _unavailable(request: HttpRequest, error: Exception) -> HttpResponseBase:
    logger.warning("Could not answer %s %r: %s", request.method, request.path, error)
    if is_htmx(request):
        response = HttpResponse(_UNAVAILABLE, _PLAIN_TEXT, 503)
    else:
        context = {"message": _UNAVAILABLE, "again": _page_shown(request)}
        response = HttpResponse(render_to_string("executions/unavailable.html", context), status=503)
    response["Retry-After"] = "5"
    return _with_headers(response)


def _page_shown(request: HttpRequest) -> str:
    """The address that the user asked for or, for a form, that of the page which holds it."""
    if request.method != "POST":
        return escape_leading_slashes(request.get_full_path())
    referrer = request.headers.get("Referer", "")
    is_ours = url_has_allowed_host_and_scheme(referrer, {request.get_host()})
    return referrer if is_ours else reverse("durable:overview")


def _with_headers(response: HttpResponseBase) -> HttpResponseBase:
    ours = f"'self' {urlsplit(settings.STATIC_URL or '').netloc}".strip()
    response["Content-Security-Policy"] = (
        f"default-src 'none'; script-src {ours}; style-src {ours}; img-src {ours}; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
    response["X-Content-Type-Options"] = "nosniff"
    response["Referrer-Policy"] = "same-origin"
    return response
