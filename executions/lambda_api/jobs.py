"""StopDurableExecutionsByFunction and its jobs, which are bulk jobs like the dashboard's."""

from datetime import timedelta
from typing import Any

from django.db.models import QuerySet

from executions.database import clock
from executions.errors import Conflict, Invalid, NotFound
from executions.lambda_api import names, reads
from executions.lambda_api.members import Call
from executions.models.job import Job, JobStatus, Outcome
from executions.queries import paging
from executions.services import bulk

_TYPE = "StopDurableExecutionsByFunction"
_CLOCK_DIFFERENCE = timedelta(minutes=15)
_STATUSES = {
    JobStatus.RUNNING.value: "IN_PROGRESS",
    JobStatus.TRIED.value: "IN_PROGRESS",
    JobStatus.HALTED.value: "FAILED",
    JobStatus.COMPLETED.value: "COMPLETED",
    JobStatus.CANCELLED.value: "CANCELLED",
}


def _qualifier(call: Call) -> str:
    qualifier = names.function(call)[1]
    if qualifier in names.version(call).aliases:
        raise Invalid(f"{qualifier!r} is an alias. Jobs take a version number or $LATEST.")
    return qualifier


def _of_function(call: Call) -> QuerySet[Job]:
    """Its stop jobs, whichever interface started them."""
    return bulk.listed(call.who).filter(action="stop", function=names.version(call).function_id)


def _parameter(job: Job, name: str) -> Any:
    return job.parameters.get(name) if isinstance(job.parameters, dict) else None


def stop_by_function(call: Call) -> dict[str, Any]:
    qualifier, statuses, now = _qualifier(call), call["ExecutionStatuses"], clock.now()
    before = call.get("StartedBefore", now)
    if before > now + _CLOCK_DIFFERENCE:
        raise Invalid("StartedBefore can be at most 15 minutes from now.")
    if len(set(statuses)) < len(statuses):
        raise Invalid("ExecutionStatuses names a status twice.")
    for active in _of_function(call).filter(status=JobStatus.RUNNING):
        if not qualifier or _parameter(active, "Qualifier") in (None, qualifier):
            raise Conflict(f"Job {active.id} is still stopping these executions. Wait for it, or cancel it.")
    filters = {"Qualifier": qualifier or None, "ExecutionStatuses": statuses, "StartedBefore": before.timestamp()}
    job = bulk.submit(
        call.who,
        "stop",
        reads.matching(call, statuses, before),
        call.get("StopReason", ""),
        function=names.function(call)[0],
        dry_run=call.get("DryRun", False),
        parameters=filters,
    )
    return _head(job) | {"StartTimestamp": job.started_at}


def _head(job: Job) -> dict[str, Any]:
    return {"JobId": str(job.id), "JobStatus": _STATUSES[job.status], "JobType": _TYPE}


def _summary(job: Job) -> dict[str, Any]:
    return _head(job) | {"StartTimestamp": job.started_at, "EndTimestamp": job.ended_at}


def _named(call: Call) -> Job:
    job = bulk.get(call.who, call["JobId"])
    if not _of_function(call).filter(id=job.id).exists():
        raise NotFound(f"This function has no stop job {job.id}.")
    return job


def get(call: Call) -> dict[str, Any]:
    job = _named(call)
    details = {name: _parameter(job, name) for name in ("Qualifier", "ExecutionStatuses", "StartedBefore")} | {
        "DryRun": job.dry_run,
        "ApproximateExecutionsToStopCount": job.total,
        # As on Lambda, it includes those that had ended by their turn.
        "StoppedExecutionCount": job.count(Outcome.SUCCEEDED, Outcome.SKIPPED),
        "StopReason": job.reason or None,
    }
    reason = job.halt_reason if job.status == JobStatus.HALTED else None
    return _summary(job) | {"FailureReason": reason, f"{_TYPE}Details": details}


def listed(call: Call) -> dict[str, Any]:
    jobs = _of_function(call)
    if qualifier := _qualifier(call):
        started_for = [job.id for job in jobs.only("parameters") if _parameter(job, "Qualifier") == qualifier]
        jobs = jobs.filter(id__in=started_for)
    if wanted := call.get("JobStatuses"):
        jobs = jobs.filter(status__in=[ours for ours, lambdas in _STATUSES.items() if lambdas in wanted])
    if "DryRun" in call.members:
        jobs = jobs.filter(dry_run=call["DryRun"])
    page = paging.page(jobs, "-id", call.get("Marker"), reads.page_size(call))
    shown = [_summary(job) | {"Qualifier": _parameter(job, "Qualifier"), "DryRun": job.dry_run} for job in page.items]
    return {"Jobs": shown, "NextMarker": page.next}


def cancel(call: Call) -> dict[str, Any]:
    job = _named(call)
    return _head(job if job.status == JobStatus.CANCELLED else bulk.cancel(call.who, job.id))
