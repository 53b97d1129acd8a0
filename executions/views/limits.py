"""The Limits page, and the dialog in which an admin changes a limit."""

from django.http import HttpRequest, HttpResponse
from django.urls import path, reverse

from executions.auth.principal import Permission, Principal
from executions.errors import Conflict, Invalid
from executions.formats import durations, numbers
from executions.models.step_limit import StepLimit
from executions.queries import key_queues
from executions.queries import step_limits as queries
from executions.services import step_limits
from executions.views import fresh_preview
from executions.views.base import done, page, render

_DIALOG = "executions/limits/change.html"


@page()
def limits(request: HttpRequest, who: Principal) -> HttpResponse:
    uses = step_limits.in_use(who)
    context = {
        "uses": uses,
        "lines": queries.longest_lines(uses, who.functions),
        "may_change": who.may(Permission.ADMINISTER) and who.functions is None and who.sees_data,
        "concurrency_keys": key_queues.summaries(who),
    }
    return render(request, "executions/limits/limits.html", context)


@page(Permission.ADMINISTER)
def change(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    who.require_unlimited_admin()
    use, form = step_limits.get(who, name), request.POST
    typed = {option: numbers.typed(value) for option, value in use.limit.overrides.items()}
    context = {"use": use, "typed": typed, "shown": _state(use.limit)}
    if request.method != "POST":
        return render(request, _DIALOG, context)
    wanted = {
        "rate": _whole(form.get("rate", ""), "The rate"),
        "per": _seconds(form.get("per", "")),
        "concurrency": _whole(form.get("concurrency", ""), "The concurrency"),
    }
    overrides = {option: value for option, value in wanted.items() if value != getattr(use.limit, option)}
    if not overrides:
        return done(request, "Nothing was changed.", reverse("durable:limits"))
    if form.get("shown", context["shown"]) != context["shown"]:
        refusal = Conflict(
            "Nothing was done: this limit has changed since you opened the dialog. This is how it is now."
        )
        return fresh_preview.refuse(request, _DIALOG, context, refusal)
    changed = step_limits.change(who, name, overrides, form.get("reason", "")).limit
    return done(request, f"{name} now allows {changed.in_force}.", reverse("durable:limits"))


def _state(limit: StepLimit) -> str:
    return f"{limit.in_code} {limit.overrides}"


def _whole(text: str, what: str) -> int | None:
    if not text.strip():
        return None
    number = numbers.exact(text)
    if number is None or number != number.to_integral_value():
        raise Invalid(f"{what} must be a whole number, not {text.strip()[:40]!r}.")
    return int(number)


def _seconds(text: str) -> float | None:
    if not text.strip():
        return None
    if (seconds := durations.seconds_in(text.removeprefix("\ufeff"), "second")) is None:
        raise Invalid(f"The window must be a length of time, such as 1 s or 5 min, not {text.strip()[:40]!r}.")
    return seconds


urlpatterns = [
    path("limits/", limits, name="limits"),
    path("limits/<str:name>/change/", change, name="limit_change"),
]
