"""The acts that need only a confirmation. Each is a form that also works on a page of its own."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.errors import Invalid, Refused
from executions.formats import durations
from executions.models import Execution
from executions.services import actions
from executions.views.base import done, is_htmx, page, render

_UNITS = ("minutes", "hours", "days")


def reason(request: HttpRequest) -> str:
    return request.POST.get("reason", "").replace("\r\n", "\n")


def page_of(execution: Execution) -> str:
    return reverse("durable:execution", args=[execution.id])


def form(request: HttpRequest, template: str, refusal: Refused | None = None, **context: Any) -> HttpResponse:
    """With what was typed, if it was refused."""
    status = refusal.http_status if refusal and not is_htmx(request) else 200
    shown = {"typed": request.POST, "problem": str(refusal or "")} | context
    return render(request, f"executions/{template}.html", shown, status=status)


def _confirm(
    request: HttpRequest,
    who: Principal,
    execution_id: str,
    name: str,
    act: Callable[[], object],
    said: str,
    **more: Any,
) -> HttpResponse:
    execution = lookup.execution(who, execution_id)
    template = f"execution/actions/{name}"
    if request.method != "POST":
        return form(request, template, execution=execution, **more)
    try:
        act()
    except Refused as refusal:
        return form(request, template, refusal, execution=execution, **more)
    # Releasing a hold can end an execution's life too, if its retention has passed.
    remains = lookup.executions(who).filter(id=execution.id).exists()
    return done(request, said, page_of(execution) if remains else reverse("durable:executions"))


@page(Permission.OPERATE)
def stop(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    def act() -> None:
        actions.stop(
            who, execution_id, reason(request), kill="kill" in request.POST, children="children" in request.POST
        )

    return _confirm(request, who, execution_id, "stop", act, "Stopped.")


@page(Permission.OPERATE)
def pause(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    def act() -> None:
        actions.pause(who, execution_id, reason(request), pause_deadline="pause_deadline" in request.POST)

    return _confirm(request, who, execution_id, "pause", act, "Paused. Nothing new starts.")


@page(Permission.OPERATE)
def resume(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    return _confirm(
        request, who, execution_id, "resume", lambda: actions.resume(who, execution_id, reason(request)), "Resumed."
    )


@page(Permission.OPERATE)
def wake(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    operation_id = request.GET.get("op") or None

    def act() -> None:
        only_retries = "only_retries" in request.POST
        actions.wake(who, execution_id, reason(request), operation_id=operation_id, only_retries=only_retries)

    operations = lookup.execution(who, execution_id).operations.filter(discarded=False, abandoned=False)
    sleeping = operations.filter(type="WAIT", status="STARTED") | operations.filter(status="PENDING")
    sleeping = sleeping.filter(id=operation_id) if operation_id else sleeping
    shown = sleeping.defer("result").order_by("due_at")[:10]
    return _confirm(request, who, execution_id, "wake", act, "Woken.", sleeping=shown, count=sleeping.count)


@page(Permission.OPERATE)
def extend(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    def act() -> None:
        seconds = durations.seconds_in(request.POST.get("amount", ""), request.POST.get("unit", ""))
        if seconds is None:
            raise Invalid("Give a number, such as 2 or 1.5, of minutes, hours or days.")
        actions.extend_deadline(who, execution_id, round(seconds), reason(request))

    return _confirm(request, who, execution_id, "extend", act, "The deadline is extended.", units=_UNITS)


@page(Permission.OPERATE)
def mark_handled(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    def act() -> None:
        actions.mark_handled(who, execution_id, reason(request))

    return _confirm(request, who, execution_id, "handled", act, "Marked as handled.")


@page(Permission.ADMINISTER)
def hold(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    def act() -> None:
        actions.set_hold(who, execution_id, True, reason(request))

    return _confirm(request, who, execution_id, "hold", act, "On hold. It will not be purged.")


@page(Permission.ADMINISTER)
def release(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    def act() -> None:
        actions.set_hold(who, execution_id, False, reason(request))

    return _confirm(request, who, execution_id, "release", act, "The hold is released.")


@page(Permission.ADMINISTER)
def delete(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    return _confirm(
        request, who, execution_id, "delete", lambda: actions.delete(who, execution_id, reason(request)), "Deleted."
    )
