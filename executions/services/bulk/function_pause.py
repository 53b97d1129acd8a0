"""Pausing a function, and letting go what the pause held."""

from django.db.models import Exists, OuterRef, QuerySet

from executions.auth import audit
from executions.auth.principal import Permission, Principal
from executions.database import clock, sql
from executions.engine import functions
from executions.errors import Conflict, NotFound
from executions.formats import payloads
from executions.models import Execution, Function, Role
from executions.models.job import Job
from executions.services.bulk import items, job_actions, jobs

_SCHEDULER = Principal("system:scheduler", Role.OPERATOR)


def held(name: str) -> QuerySet[Execution]:
    """The executions that wait because this function is, or was, paused."""
    return Execution.objects.filter(function=name, paused_by_function=True)


def pause_function(who: Principal, name: str, reason: str = "") -> None:
    """New starts are accepted and held, with their deadlines. Executions that are under way go on."""
    who.require(Permission.OPERATE, name)
    with sql.atomic():
        if _locked(name).paused_at:
            raise Conflict(f"The function {name!r} is already paused.")
        functions.set_paused(name, True)
        _call_off_release(name)
        audit.record(who, "pause_function", function=name, reason=payloads.reason(reason))


def resume_function(who: Principal, name: str, reason: str = "", *, rate: float | None = None) -> Job:
    """New starts run at once; the held ones go oldest first, `rate` a second. Call it again to change the rate."""
    who.require(Permission.OPERATE, name)
    reason, pace = payloads.reason(reason), jobs.Pace(rate)
    with sql.atomic():
        if not _locked(name).paused_at and not held(name).exists():
            raise Conflict(f"The function {name!r} is not paused.")
        functions.set_paused(name, False)
        _call_off_release(name)
        job = _release(who, name, reason, pace.rate)
        audit.record(who, "resume_function", function=name, reason=reason, job=str(job.id), rate=job.rate)
    return job


def sweep() -> None:
    """A start that saw the function paused can commit after the resume. Such executions join the resume's job."""
    if not sql.exists(Execution, "paused_by_function", "function, id"):
        return
    stragglers = Execution.objects.filter(function=OuterRef("name"), paused_by_function=True)
    releasing = Job.objects.filter(function=OuterRef("name"), releases_function=True, ended_at=None)
    resumed = Function.objects.filter(Exists(stragglers), ~Exists(releasing), paused_at=None)
    for name in list(resumed.values_list("name", flat=True)):
        with sql.atomic():
            if _locked(name).paused_at:
                continue
            job = _releases(name).order_by("id").last()
            if job is None:
                _release(_SCHEDULER, name, "", None)
            elif items.add(job, held(name)):
                jobs.set_going(job, Principal(job.acts_as, Role.OPERATOR, access_key_id=job.acts_as_key))
                job.save()


def _locked(name: str) -> Function:
    function = Function.objects.select_for_update().filter(name=name).first() if name.isprintable() else None
    if function is None:
        raise NotFound(f"There is no function named {name[:140]!r}.")
    return function


def _releases(name: str) -> QuerySet[Job]:
    return Job.objects.select_for_update().filter(function=name, releases_function=True)


def _call_off_release(name: str) -> None:
    for job in _releases(name).filter(ended_at=None):
        jobs.call_off(job)
        job.save()


def _release(who: Principal, name: str, reason: str, rate: float | None) -> Job:
    now = clock.now()
    job = Job.objects.create(
        id=Execution.new_id(now),
        action="resume",
        function=name,
        releases_function=True,
        reason=reason or "Its function was resumed.",
        rate=rate or job_actions.ACTIONS["resume"].rate,
        created_by=who.name,
        created_at=now,
    )
    items.add(job, held(name))
    jobs.set_going(job, who)
    job.save()
    return job
