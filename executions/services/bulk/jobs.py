"""Making, finding and steering jobs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from executions.auth import audit
from executions.auth.principal import Permission, Principal
from executions.database import clock, sql
from executions.engine import functions
from executions.errors import Conflict, Invalid, NotFound
from executions.formats import payloads
from executions.models import Execution
from executions.models.job import Job, JobStatus, Outcome
from executions.services.bulk import items, job_actions

TRIAL = 10
DRAFT_LIFE = timedelta(hours=1)
JOB_LIFE = timedelta(days=90)
LOWEST_RATE, HIGHEST_RATE = 0.001, 10_000
HIGHEST_COUNT = 1000


@dataclass(frozen=True)
class Pace:
    rate: float | None = None  # executions a second; None for the action's own
    trial: int | None = None  # try this many, then wait for a go-ahead
    at_once: int = 25  # retries that may be under way together
    halt_after: int = 10  # failures among twice as many latest outcomes; 0 never halts

    def __post_init__(self) -> None:
        _check_rate(self.rate)
        for name, lowest in (("trial", 1), ("at_once", 1), ("halt_after", 0)):
            if (value := getattr(self, name)) is not None and not lowest <= value <= HIGHEST_COUNT:
                raise Invalid(f"{name} must be a whole number from {lowest} to {HIGHEST_COUNT:,}.")


def _check_rate(rate: float | None) -> None:
    if rate is not None and not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise Invalid(f"The rate must be from {LOWEST_RATE} to {HIGHEST_RATE:,} executions a second.")


def draft(
    who: Principal,
    action: str,
    selection: QuerySet[Execution],
    *,
    function: str = "",
    dry_run: bool = False,
    parameters: Any = None,
) -> Job:
    """Fix the selection and count it. Nothing happens to it until `start`.

    `function` names the job's function even if nothing is selected. A dry run only counts.
    """
    kind = job_actions.named(action)
    who.require(kind.permission, function or None)
    now = clock.now()
    selected = who.scope(Execution.objects.retained(now)).filter(id__in=selection.order_by().values("id"))
    eligible = selected.filter(kind.applies_to)
    matched, names = selected.count(), list(eligible.values_list("function", flat=True).distinct()[:2])
    job = Job(id=Execution.new_id(now), action=action, dry_run=dry_run, parameters=parameters, created_at=now)
    job.created_by, job.acts_as, job.reach = who.name, who.name, _reach(who)
    with sql.atomic():
        job.save(force_insert=True)
        if dry_run:
            job.total = eligible.count()
        elif len(names) == 1:
            # Those limited to this function will see the job, so no other's execution may slip in meanwhile.
            items.add(job, eligible.filter(function=names[0]))
        elif names:
            items.add(job, eligible)
        job.function = function or (names[0] if len(names) == 1 else "")
        job.left_out = max(0, matched - job.total)
        job.save()
    return job


def narrow(who: Principal, job_id: UUID | str) -> Job:
    """Take out of a draft the executions that the action no longer applies to."""
    with sql.atomic():
        job = _one(_visible(who).select_for_update(), job_id)
        who.require(job_actions.ACTIONS[job.action].permission)
        if job.status == JobStatus.DRAFT:
            items.drop_inapplicable(job)
            job.save()
    return job


def start(
    who: Principal,
    job_id: UUID | str,
    reason: str = "",
    *,
    options: Mapping[str, Any] | None = None,
    pace: Pace | None = None,
) -> Job:
    """Confirm a draft. `options` are its action's: see ACTIONS."""
    pace = pace or Pace()
    with _steering(who, job_id, "start_job", reason) as job:
        if job.status != JobStatus.DRAFT:
            raise Conflict(f"Cannot start this job: it is {job.status}.")
        if job.created_at < clock.now() - DRAFT_LIFE:
            raise Conflict("This selection is over an hour old. Select again.")
        job.options, job.reason = job_actions.checked_options(job.action, options), payloads.reason(reason)
        if version := job.options.get("version"):
            job.options["version"] = _resolved(job, version)
        job.rate, job.trial = pace.rate or job_actions.ACTIONS[job.action].rate, pace.trial
        job.at_once, job.halt_after = pace.at_once, pace.halt_after
        set_going(job, who)
    return job


def _resolved(job: Job, version: str) -> str:
    """An alias is resolved once, so that a deploy does not change the version half way through."""
    if not job.function and job.total:
        raise Invalid("To retry on another version, select executions of one function.")
    return functions.resolve(f"{job.function}:{version.strip()}").version if job.function else version


def submit(
    who: Principal,
    action: str,
    selection: QuerySet[Execution],
    reason: str = "",
    *,
    options: Mapping[str, Any] | None = None,
    pace: Pace | None = None,
    **drafting: Any,
) -> Job:
    """`draft` and `start` at once, for a caller who needs no confirmation."""
    with sql.atomic():
        return start(who, draft(who, action, selection, **drafting).id, reason, options=options, pace=pace)


def proceed(who: Principal, job_id: UUID | str, reason: str = "", *, rate: float | None = None) -> Job:
    """Give the go-ahead after a trial or a halt. The rest is done in this caller's name."""
    _check_rate(rate)
    with _steering(who, job_id, "continue_job", reason) as job:
        if not job.needs_go_ahead:
            raise Conflict(f"Cannot continue this job: it is {job.status}.")
        job.rate, job.trial, job.latest, job.halt_reason = rate or job.rate, None, [], ""
        set_going(job, who)
    return job


def cancel(who: Principal, job_id: UUID | str, reason: str = "") -> Job:
    """What has been done stays done, and retries that are under way are still followed to their outcome."""
    with _steering(who, job_id, "cancel_job", reason) as job:
        if job.ended:
            raise Conflict(f"Cannot cancel this job: it is {job.status}.")
        if job.releases_function:
            raise Conflict("This job lets a resumed function's executions go. To stop it, pause the function again.")
        call_off(job)
    return job


def set_going(job: Job, who: Principal) -> None:
    now = clock.now()
    job.status, job.acts_as, job.started_at, job.ended_at = JobStatus.RUNNING, who.name, job.started_at or now, None
    job.due_at = job.next_item_at = now
    job.reach, job.acts_as_key = _reach(who), who.access_key_id


def _reach(who: Principal) -> list[str] | None:
    return None if who.functions is None else sorted(who.functions)


def call_off(job: Job) -> None:
    items.settle_pending(job, Outcome.CANCELLED)
    job.status, job.ended_at, job.halt_reason = JobStatus.CANCELLED, clock.now(), ""


def listed(who: Principal) -> QuerySet[Job]:
    """Jobs that were started, newest first."""
    return _visible(who).filter(started_at__isnull=False).order_by("-id")


def get(who: Principal, job_id: UUID | str) -> Job:
    return _one(_visible(who), job_id)


def _visible(who: Principal) -> QuerySet[Job]:
    who.require(Permission.VIEW)
    if who.functions is None:
        return Job.objects.all()
    return Job.objects.filter(Q(function__in=who.functions) | Q(function="", reach=_reach(who)))


def _one(jobs: QuerySet[Job], job_id: UUID | str) -> Job:
    with suppress(ValueError, Job.DoesNotExist):
        return jobs.get(id=UUID(str(job_id).strip()))
    raise NotFound(f"There is no job {str(job_id)[:80]!r}.")


@contextmanager
def _steering(who: Principal, job_id: UUID | str, audited_as: str, reason: str) -> Iterator[Job]:
    who.require(Permission.OPERATE)
    reason = payloads.reason(reason)
    with sql.atomic():
        job = _one(_visible(who).select_for_update(), job_id)
        who.require(job_actions.ACTIONS[job.action].permission)
        yield job
        job.save()
        details: dict[str, Any] = {"job": str(job.id), "act": job.action, "executions": job.total}
        audit.record(who, audited_as, function=job.function, reason=reason, **details)
