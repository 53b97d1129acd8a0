"""Removing the reasons and comments that people gave. They are free text, and may name whoever is being erased."""

import re
from collections.abc import Collection, Sequence
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from executions.models import AuditEntry
from executions.models.job import Job, JobItem
from executions.retention.erase_matches import batches

ERASE = "erase"  # the audit trail's name for the action


def without(value: str, text: str) -> str:
    return re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "[erased]", text, flags=re.IGNORECASE)


def forget_of_executions(ids: Sequence[UUID]) -> None:
    """Who did what stays."""
    AuditEntry.objects.filter(execution_id__in=ids).exclude(reason="").update(reason="")


def remove_value(entries: QuerySet[AuditEntry], value: str) -> None:
    for entry_id, reason in list(entries.exclude(reason="").values_list("id", "reason")):
        if (rest := without(value, reason)) != reason:
            AuditEntry.objects.filter(id=entry_id).update(reason=rest)


def jobs_with(ids: Sequence[UUID]) -> set[UUID]:
    return set(JobItem.objects.filter(execution_id__in=ids).values_list("job_id", flat=True))


def forget_of_jobs(job_ids: Collection[UUID], value: str) -> None:
    """A job's reasons go once all of its executions have been erased, now or earlier. Until then the value goes."""
    erased = AuditEntry.objects.filter(execution_id=OuterRef("execution_id"), action=ERASE)
    for job in Job.objects.filter(id__in=job_ids, started_at__isnull=False):
        wholly = not job.items.filter(~Exists(erased)).exists()
        about_it = _about(job)
        if wholly:
            about_it.update(reason="")
        else:
            remove_value(about_it, value)
        if (reason := "" if wholly else without(value, job.reason)) != job.reason:
            Job.objects.filter(id=job.id).update(reason=reason)
            of_its_items = AuditEntry.objects.filter(execution_id__in=job.items.values("execution_id"))
            given = of_its_items.filter(action=job.action).exclude(reason="").values_list("id", "reason")
            for ids in batches([entry_id for entry_id, text in given.iterator() if text == job.reason]):
                AuditEntry.objects.filter(id__in=ids).update(reason=reason)


def _about(job: Job) -> QuerySet[AuditEntry]:
    """The job's own entries that have a reason. Their details may be encrypted, so they are compared here."""
    entries = AuditEntry.objects.filter(function=job.function, execution_id=None).exclude(reason="")
    rows = entries.values_list("id", "details").iterator()
    return entries.filter(id__in=[entry_id for entry_id, details in rows if str(job.id) in str(details)])
