"""The actions that need only a confirmation. Each is a form that also works on a page of its own."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from executions.auth import audit_trail, lookup
from executions.auth.principal import Permission, Principal
from executions.engine import places
from executions.errors import Invalid, Refused
from executions.formats import durations
from executions.models import Execution, Operation
from executions.presenters.explain import explain
from executions.services import actions, previews
from executions.services.previews import Preview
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


def confirm(
    request: HttpRequest,
    who: Principal,
    execution_id: str,
    name: str,
    said: str,
    *,
    preview: Callable[[Execution], Preview],
    action: Callable[[], object],
    as_chosen: Callable[[Execution], Preview] | None = None,
    present: Callable[[Preview], dict[str, Any]] = lambda preview: {},
) -> HttpResponse:
    """Show the preview or, on a POST, do the action if the preview still holds and else show it afresh.

    `as_chosen` is the preview narrowed to the boxes that the user ticked, and `present` adds to the template's context,
    in which it may name another `template`.
    """
    execution, refusal = lookup.execution(who, execution_id), None
    if request.method == "POST":
        try:
            with previews.confirmed(execution, as_chosen or preview, set(request.POST.get("seen", "").split())):
                action()
        except Refused as refused:
            execution, refusal = lookup.execution(who, execution_id), refused
        else:
            # Releasing a hold can end an execution's life too, if its retention has passed.
            remains = lookup.executions(who).filter(id=execution.id).exists()
            return done(request, said, page_of(execution) if remains else reverse("durable:executions"))
    fresh = preview(execution)
    context = {"execution": execution, "explanation": partial(explain, execution, who)}
    if fresh.obstacle:
        return form(request, "execution/actions/obstacle", refusal, **context, obstacle=fresh.obstacle, problem="")
    context |= {"seen": " ".join(sorted(fresh.digests)), "changed": isinstance(refusal, previews.Changed)}
    context |= fresh.shown | present(fresh)
    return form(request, f"execution/actions/{context.pop('template', name)}", refusal, **context)


@page(Permission.OPERATE)
def stop(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    kill, children = "kill" in request.POST, "children" in request.POST
    return confirm(
        request,
        who,
        execution_id,
        "stop",
        "Stopped.",
        preview=partial(previews.stop, who),
        as_chosen=partial(previews.stop, who, kill=kill, children=children),
        action=lambda: actions.stop(who, execution_id, reason(request), kill=kill, children=children),
        present=lambda preview: {
            "running": alike(preview.shown["running"]),
            "descendants": _grouped(preview.shown["descendants"], lambda child: child.function),
        },
    )


@page(Permission.OPERATE)
def pause(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    action = partial(actions.pause, who, execution_id, reason(request), pause_deadline="pause_deadline" in request.POST)
    said = "Paused. Nothing new starts."
    return confirm(request, who, execution_id, "pause", said, preview=previews.pause, action=action)


@page(Permission.OPERATE)
def resume(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    action = partial(actions.resume, who, execution_id, reason(request))
    return confirm(request, who, execution_id, "resume", "Resumed.", preview=previews.resume, action=action)


@page(Permission.OPERATE)
def wake(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    one, only_retries = request.GET.get("op") or None, "only_retries" in request.POST

    def present(preview: Preview) -> dict[str, Any]:
        latest_first = sorted(preview.shown["sleeping"], key=lambda operation: operation.due_at, reverse=True)
        return {"sleeping": alike(latest_first), "mixed": len({row.type for row in latest_first}) > 1}

    return confirm(
        request,
        who,
        execution_id,
        "wake",
        "Woken.",
        preview=partial(previews.wake, operation_id=one),
        as_chosen=partial(previews.wake, operation_id=one, only_retries=only_retries),
        action=lambda: actions.wake(who, execution_id, reason(request), operation_id=one, only_retries=only_retries),
        present=present,
    )


@page(Permission.OPERATE)
def extend(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    def action() -> None:
        seconds = durations.seconds_in(request.POST.get("amount", ""), request.POST.get("unit", ""))
        if seconds is None:
            raise Invalid("Give a number, such as 2 or 1.5, of minutes, hours or days.")
        actions.extend_deadline(who, execution_id, round(seconds), reason(request))

    return confirm(
        request,
        who,
        execution_id,
        "extend",
        "The deadline is extended.",
        preview=previews.extend,
        action=action,
        present=lambda preview: {"units": _UNITS},
    )


@page(Permission.OPERATE)
def mark_handled(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    action, said = partial(actions.mark_handled, who, execution_id, reason(request)), "Marked as handled."
    return confirm(request, who, execution_id, "handled", said, preview=previews.mark_handled, action=action)


@page(Permission.ADMINISTER)
def hold(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    action, said = (
        partial(actions.set_hold, who, execution_id, True, reason(request)),
        "On hold. It will not be purged.",
    )
    return confirm(request, who, execution_id, "hold", said, preview=previews.hold, action=action)


@page(Permission.ADMINISTER)
def release(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    return confirm(
        request,
        who,
        execution_id,
        "release",
        "The hold is released.",
        preview=previews.release,
        action=partial(actions.set_hold, who, execution_id, False, reason(request)),
        present=lambda preview: {"why": (entry := preview.shown["hold"]) and audit_trail.reason(who, entry)},
    )


@page(Permission.ADMINISTER)
def delete(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    action = partial(actions.delete, who, execution_id, reason(request))
    return confirm(
        request, who, execution_id, "delete", "Deleted.", preview=partial(previews.delete, who), action=action
    )


def alike(operations: list[Operation]) -> list[list[Operation]]:
    """Grouped so that the 2,000 waits of a map take one line, and cannot hide a wait of another kind."""
    return _grouped(operations, lambda row: (row.type, places.generalized(row.label), row.option("seconds")))


def _grouped(rows: list[Any], kind: Callable[[Any], object]) -> list[list[Any]]:
    groups = defaultdict(list)
    for row in rows:
        groups[kind(row)].append(row)
    return list(groups.values())
