"""The Schedules page, one schedule's page, and their dialogs."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path, reverse

from executions.auth.principal import Permission, Principal
from executions.database import clock
from executions.errors import Conflict, Invalid, Refused
from executions.models import Execution, Process
from executions.models.schedule import Outcome, Schedule
from executions.presenters import schedules as presenter
from executions.presenters.schedules import ShownSchedule
from executions.queries import functions, paging
from executions.schedules import backfill as backfilling
from executions.schedules import declaration, history, rows, ticks, timing
from executions.services import schedules
from executions.services.previews import Changed
from executions.views import fresh_preview
from executions.views.base import done, is_htmx, page, render

_SCHEDULES_PER_PAGE, _TICKS_PER_PAGE, _TICKS_IN_A_PREVIEW = 25, 50, 6


def _url(schedule: Schedule) -> str:
    return reverse("durable:schedule", args=[schedule.id])


def _has_scheduler() -> bool:
    return Process.objects.live(clock.now()).filter(role=Process.Role.SCHEDULER).exists()


@page()
def schedule_list(request: HttpRequest, who: Principal) -> HttpResponse:
    listed = schedules.listed(who).defer("input")
    if function := request.GET.get("function", "").strip():
        listed = listed.filter(function=function)
    found = paging.page(listed, ("function", "id"), request.GET.get("cursor"), _SCHEDULES_PER_PAGE)
    context = {
        "page": found,
        "function": function,
        "schedules": [ShownSchedule(who, row) for row in found.items],
        "has_scheduler": _has_scheduler(),
    }
    return render(request, "executions/schedules/list.html", context)


@page()
def schedule_page(request: HttpRequest, who: Principal, schedule_id: str) -> HttpResponse:
    row, outcome = schedules.get(who, schedule_id), request.GET.get("outcome", "").upper()
    outcome = outcome if outcome in Outcome.values else ""
    listed = row.ticks.filter(outcome=outcome) if outcome else row.ticks.exclude(outcome=Outcome.QUEUED)
    order = ("at", "id") if outcome == Outcome.QUEUED else "-id"
    found = paging.page(listed, order, request.GET.get("cursor"), _TICKS_PER_PAGE)
    context = {
        "schedule": ShownSchedule(who, row),
        "page": found,
        "outcome": outcome,
        "ticks": presenter.shown_ticks(who, row, history.results(row, found.items)),
        "may_delete": schedules.may_delete(row),
        "has_scheduler": _has_scheduler(),
    }
    return render(request, "executions/schedules/schedule.html", context)


def _typed(request: HttpRequest) -> dict[str, str]:
    # Browsers send every line break of a text area as CRLF.
    return {field: request.POST[field].replace("\r\n", "\n") for field in schedules.EDITABLE if field in request.POST}


def _times(cron: str, tz: str) -> dict[str, Any]:
    if not cron.strip():
        return {}
    try:
        declared = declaration.checked(cron, tz)
    except Invalid as error:
        return {"mistake": str(error)}
    rule = timing.read(declared["cron"], declared["tz"])
    upcoming = [presenter.in_zone(at, declared["tz"]) for at in islice(rule.after(clock.now()), presenter.UPCOMING)]
    return {"words": presenter.words(rule, declared["tz"]), "upcoming": upcoming}


@page(Permission.OPERATE)
def times(request: HttpRequest, who: Principal) -> HttpResponse:
    """What the form shows while an expression is typed."""
    context = {"times": _times(request.GET.get("cron", ""), request.GET.get("tz", ""))}
    return render(request, "executions/schedules/times.html", context)


def _form(request: HttpRequest, form: dict[str, Any], refusal: Refused | None, **context: Any) -> HttpResponse:
    context |= {"form": form, "zones": timing.zone_names(), "times": _times(form.get("cron", ""), form.get("tz", ""))}
    template = "executions/schedules/form.html"
    return fresh_preview.refuse(request, template, context, refusal) if refusal else render(request, template, context)


@page(Permission.OPERATE)
def create(request: HttpRequest, who: Principal) -> HttpResponse:
    form = {"tz": "UTC", "function": request.GET.get("function"), "id": str(Execution.new_id(clock.now()))}
    form, refusal = form | request.POST.dict(), None
    if request.method == "POST":
        try:
            options, reason = {"cron": ""} | _typed(request), request.POST.get("reason", "")
            made = schedules.create(who, form["function"] or "", options, reason, id=form["id"] or "")
            return done(request, "The schedule is saved.", _url(made))
        except Refused as error:
            if is_htmx(request):
                raise
            refusal = error
    return _form(request, form, refusal, functions=list(functions.catalog(who.functions)))


@page(Permission.OPERATE)
def edit(request: HttpRequest, who: Principal, schedule_id: str) -> HttpResponse:
    typed: dict[str, Any] = {}
    refusal: Refused | None = None
    if request.method == "POST":
        try:
            reason, shown = request.POST.get("reason", ""), request.POST.get("shown")
            return done(request, "Saved.", _url(schedules.edit(who, schedule_id, _typed(request), reason, shown)))
        except Changed:
            refusal = Conflict("Nothing was saved, because the schedule has changed meanwhile. This is how it is now.")
        except Refused as error:
            if is_htmx(request):
                raise
            refusal, typed = error, request.POST.dict()
    row = schedules.get(who, schedule_id)
    stored = {field: getattr(row, field) or "" for field in schedules.EDITABLE if field != "input" or who.sees_data}
    return _form(request, stored | {"shown": row.state} | typed, refusal, schedule=ShownSchedule(who, row))


def _confirming(template: str, carry_out: Callable[..., tuple[str, str]]) -> Callable[..., Any]:
    """A dialog about one schedule. `carry_out` returns what to say, and where."""

    def view(request: HttpRequest, who: Principal, schedule_id: str) -> HttpResponse:
        def context() -> dict[str, Any]:
            row = schedules.get(who, schedule_id)
            return {
                "schedule": ShownSchedule(who, row),
                "form": request.POST,
                "verdict": lambda: ticks.verdict(row),
                "running": lambda: rows.running(row),
            }

        if request.method != "POST":
            return render(request, f"executions/schedules/{template}.html", context())
        try:
            return done(
                request, *carry_out(who, schedule_id, request.POST.get("reason", ""), request.POST.get("shown"))
            )
        except Changed as refusal:
            return fresh_preview.refuse(request, f"executions/schedules/{template}.html", context(), refusal)

    return page(Permission.OPERATE)(view)


def _pause(*arguments: Any) -> tuple[str, str]:
    return "The schedule is paused.", _url(schedules.pause(*arguments))


def _resume(*arguments: Any) -> tuple[str, str]:
    return "The schedule is resumed.", _url(schedules.resume(*arguments))


def _clear_queue(*arguments: Any) -> tuple[str, str]:
    return "The queue is cleared.", _url(schedules.clear_queue(*arguments))


def _delete(*arguments: Any) -> tuple[str, str]:
    schedules.delete(*arguments)
    return "The schedule is deleted.", reverse("durable:schedules")


def _run_now(*arguments: Any) -> tuple[str, str]:
    schedule, tick = schedules.run_now(*arguments)
    if tick.outcome == Outcome.STARTED:
        return "Started.", reverse("durable:execution", kwargs={"execution_id": tick.execution_id})
    if tick.outcome == Outcome.QUEUED:
        return "Queued. It starts after the runs that are ahead of it.", _url(schedule)
    return "Nothing was started. The history below says why.", _url(schedule)


@page(Permission.OPERATE)
def backfill(request: HttpRequest, who: Principal, schedule_id: str) -> HttpResponse:
    """The first press previews the range. The second queues it, if the range is still the one that was previewed."""
    row, template = schedules.get(who, schedule_id), "executions/schedules/backfill.html"
    form = request.POST if request.method == "POST" else request.GET
    since, until = form.get("since", ""), form.get("until", "")
    context: dict[str, Any] = {"schedule": ShownSchedule(who, row), "form": form}
    if request.method != "POST" and not since:
        return render(request, template, context)
    try:
        if request.method == "POST" and form.get("previewed") == f"{since}|{until}":
            exact = backfilling.read_range(row, form.get("exact_since", ""), form.get("exact_until", ""))
            count = len(schedules.backfill(who, row.id, *exact, form.get("reason", ""), form.get("shown")).ticks)
            return done(request, f"Queued {count:,} tick{'s' * (count != 1)}.", _url(row))
    except Changed as refusal:
        context |= {"problem": str(refusal), "schedule": ShownSchedule(who, schedules.get(who, row.id))}
    planned = schedules.preview_backfill(who, row.id, *backfilling.read_range(row, since, until))
    half = _TICKS_IN_A_PREVIEW // 2
    ends = planned.ticks if len(planned.ticks) <= _TICKS_IN_A_PREVIEW else planned.ticks[:half] + planned.ticks[-half:]
    context |= {
        "planned": planned,
        "first": [presenter.in_zone(at, row.tz) for at in ends[:half]],
        "unlisted": len(planned.ticks) - len(ends),
        "last": [presenter.in_zone(at, row.tz) for at in ends[half:]],
    }
    return render(request, template, context)


urlpatterns = [
    path("schedules/", schedule_list, name="schedules"),
    path("schedules/new/", create, name="schedule_create"),
    path("schedules/times/", times, name="schedule_times"),
    path("schedules/<str:schedule_id>/", schedule_page, name="schedule"),
    path("schedules/<str:schedule_id>/edit/", edit, name="schedule_edit"),
    path("schedules/<str:schedule_id>/pause/", _confirming("pause", _pause), name="schedule_pause"),
    path("schedules/<str:schedule_id>/resume/", _confirming("resume", _resume), name="schedule_resume"),
    path("schedules/<str:schedule_id>/run/", _confirming("run", _run_now), name="schedule_run"),
    path("schedules/<str:schedule_id>/backfill/", backfill, name="schedule_backfill"),
    path("schedules/<str:schedule_id>/clear/", _confirming("clear", _clear_queue), name="schedule_clear_queue"),
    path("schedules/<str:schedule_id>/delete/", _confirming("delete", _delete), name="schedule_delete"),
]
