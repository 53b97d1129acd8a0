"""Following retried executions to their real outcome: that a retry was accepted says nothing about the payment."""

from uuid import UUID

from django.db.models import Exists, OuterRef

from executions.errors import MISMATCH
from executions.models import ENDED, Execution, Status, WaitingFor
from executions.models.job import Job, JobItem, Outcome
from executions.services.bulk import items

_BATCH = 200


def follow(job: Job) -> None:
    for item, execution in _with_executions(list(job.items.filter(outcome=Outcome.RUNNING))):
        if ending := _ending(job, item, execution):
            items.settle(job, item, *ending)
        elif execution and _at_rest(execution):
            items.settle(job, item, Outcome.WAITING)
    if job.count(Outcome.WAITING):
        this_retry = Execution.objects.filter(id=OuterRef("execution_id"), retries=OuterRef("retries") + 1)
        over = job.items.filter(~Exists(this_retry.filter(ended_at=None)), outcome=Outcome.WAITING)
        for item, execution in _with_executions(list(over[:_BATCH])):
            if ending := _ending(job, item, execution):
                items.settle(job, item, *ending)


def _with_executions(batch: list[JobItem]) -> list[tuple[JobItem, Execution | None]]:
    found: dict[UUID, Execution] = Execution.objects.in_bulk([item.execution_id for item in batch])
    return [(item, found.get(item.execution_id)) for item in batch]


def _ending(job: Job, item: JobItem, execution: Execution | None) -> tuple[str, str] | None:
    if execution is None:
        return Outcome.SKIPPED, "It was retried, then deleted before its outcome was seen."
    if execution.retries > item.retries + 1:
        return Outcome.FAILED, "It ended, and has been retried again since."
    if job.action == "retry_undos" and execution.ended:
        return (Outcome.FAILED, "An undo failed again.") if execution.failed_undos else (Outcome.SUCCEEDED, "")
    if execution.status == Status.SUCCEEDED:
        return Outcome.SUCCEEDED, ""
    if execution.ended and execution.error_type == MISMATCH:
        return Outcome.FAILED, "Its recorded operations do not replay on that code, so no step ran."
    return (Outcome.FAILED, f"It was retried, and ended as {execution.status}.") if execution.ended else None


def _at_rest(execution: Execution) -> bool:
    """Whether it waits for something that may take days. The job does not hold the others back for that."""
    pending = [execution]
    while pending:
        row = pending.pop()
        if row.status != Status.RUNNING:
            continue
        if row.token or row.ready_at or row.waiting_for in (WaitingFor.RETRY, WaitingFor.RECOVERY):
            return False
        if row.waiting_for == WaitingFor.INVOKE:
            if not (children := list(Execution.objects.filter(parent=row).exclude(status__in=ENDED)[:_BATCH])):
                return False
            pending += children
    return True
