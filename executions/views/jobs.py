"""Bulk actions: counting a selection, confirming it, and following the job."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from executions.auth import lookup
from executions.auth.principal import Permission, Principal
from executions.database import clock
from executions.errors import Conflict, Invalid
from executions.formats import numbers
from executions.models import Process
from executions.models.job import Job, JobStatus, Outcome
from executions.queries import functions, paging
from executions.services import bulk
from executions.services.bulk.items import still_applicable
from executions.views import fresh_preview, listing
from executions.views.base import done, page, render

_NAMED_IN_CONFIRMATION = 5
# outcome: (label, tone, icon)
_OUTCOMES = {
    Outcome.SUCCEEDED.value: ("Succeeded", "good", "succeeded"),
    Outcome.FAILED.value: ("Failed", "bad", "failed"),
    Outcome.SET_ASIDE.value: ("Needs a decision", "warn", "alert"),
    Outcome.RUNNING.value: ("Running", "info", "running"),
    Outcome.WAITING.value: ("Waiting", "wait", "hourglass"),
    Outcome.SKIPPED.value: ("Skipped", "plain", "arrow-right"),
    Outcome.CANCELLED.value: ("Cancelled", "plain", "stopped"),
    Outcome.PENDING.value: ("Not yet", "plain", "circle"),
}


@page(Permission.OPERATE)
def select(request: HttpRequest, who: Principal) -> HttpResponse:
    """Fixes a selection: the posted ids or, with `all`, whatever the filters in the address match."""
    if request.method != "POST":
        return redirect("durable:executions")
    if request.POST.get("all"):
        rows = listing.matching(request, who)
    else:
        rows = lookup.executions(who).filter(id__in=_ids(request.POST.getlist("id")))
    return redirect("durable:job_confirm", bulk.draft(who, request.POST.get("action", ""), rows).id)


def _ids(texts: list[str]) -> list[UUID]:
    if not texts:
        raise Invalid("Select at least one execution.")
    try:
        return [UUID(text.strip()) for text in texts]
    except ValueError:
        raise Invalid("The selection holds something that is not an execution id.") from None


@page(Permission.OPERATE)
def confirm(request: HttpRequest, who: Principal, job_id: str) -> HttpResponse:
    job, form = bulk.get(who, job_id), request.POST
    template = "executions/jobs/confirm.html"
    if request.method != "POST":
        if job.status != JobStatus.DRAFT:
            return done(request, "", _url(job))
        return render(request, template, _confirmation(who, job))
    if job.status == JobStatus.DRAFT and _is_outdated(job):
        refusal = Conflict("Nothing was done: some of these executions have changed. This is what is left.")
        return fresh_preview.refuse(request, template, _confirmation(who, bulk.narrow(who, job.id)), refusal)
    pace = bulk.Pace(numbers.parse(form.get("rate", ""), "The rate"), bulk.TRIAL if form.get("trial") else None)
    options = {name: form.get(name) if name == "version" else name in form for name in bulk.ACTIONS[job.action].options}
    bulk.start(who, job.id, form.get("reason", ""), options=options, pace=pace)
    return done(request, "", _url(job))


def _is_outdated(draft: Job) -> bool:
    """Among thousands, some execution changes every moment. There the job goes ahead, and skips and counts those."""
    applicable = still_applicable(draft)[:_NAMED_IN_CONFIRMATION].count()
    return applicable < min(draft.total, _NAMED_IN_CONFIRMATION)


def _confirmation(who: Principal, job: Job) -> dict[str, object]:
    first = job.items.order_by("-execution_id").values("execution_id")[:_NAMED_IN_CONFIRMATION]
    named = list(lookup.executions(who).filter(id__in=first).order_by("-id"))
    return {
        "job": job,
        "rate": bulk.ACTIONS[job.action].rate,
        "trial": bulk.TRIAL,
        "named": named,
        "unnamed": job.total - len(named),
        "versions": functions.catalog([job.function]).get(job.function, []),
    }


@page()
def jobs(request: HttpRequest, who: Principal) -> HttpResponse:
    found = paging.page(bulk.listed(who), "-id", request.GET.get("cursor"), listing.PAGE_SIZE)
    return render(request, "executions/jobs/jobs.html", {"page": found})


@page()
def job(request: HttpRequest, who: Principal, job_id: str) -> HttpResponse:
    job, outcome = bulk.get(who, job_id), request.GET.get("outcome", "").strip().upper()
    items = job.items.filter(outcome=outcome) if outcome else job.items.all()
    found = paging.page(items, "execution_id", request.GET.get("cursor"), listing.PAGE_SIZE)
    executions = lookup.executions(who).in_bulk([item.execution_id for item in found.items])
    context = {
        "job": job,
        "outcome": outcome,
        "shares": _shares(job),
        "page": found,
        "items": [(item, executions.get(item.execution_id), _OUTCOMES[item.outcome]) for item in found.items],
        "may_steer": who.may(bulk.ACTIONS[job.action].permission),
        "has_scheduler": Process.objects.live(clock.now()).filter(role=Process.Role.SCHEDULER).exists(),
    }
    return render(request, "executions/jobs/job.html", context)


def _shares(job: Job) -> list[dict[str, object]]:
    shares, start = [], 0.0
    for outcome, (label, tone, icon) in _OUTCOMES.items():
        if count := job.count(outcome):
            width = 100 * count / job.total
            place = {"x": f"{start:.2f}%", "width": f"{width:.2f}%"}
            shares.append({"outcome": outcome, "label": label, "tone": tone, "icon": icon, "count": count, **place})
            start += width
    return shares


@page(Permission.OPERATE)
def proceed(request: HttpRequest, who: Principal, job_id: str) -> HttpResponse:
    if dialog := fresh_preview.unless_confirmed(request, "executions/jobs/continue.html", job=bulk.get(who, job_id)):
        return dialog
    rate = numbers.parse(request.POST.get("rate", ""), "The rate")
    return done(request, "The job goes on.", _url(bulk.proceed(who, job_id, request.POST.get("reason", ""), rate=rate)))


@page(Permission.OPERATE)
def cancel(request: HttpRequest, who: Principal, job_id: str) -> HttpResponse:
    if dialog := fresh_preview.unless_confirmed(request, "executions/jobs/cancel.html", job=bulk.get(who, job_id)):
        return dialog
    return done(request, "The job is cancelled.", _url(bulk.cancel(who, job_id, request.POST.get("reason", ""))))


def _url(job: Job) -> str:
    return reverse("durable:job", args=[job.id])
