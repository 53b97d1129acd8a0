"""Carrying jobs out.

An act commits together with its item's outcome, under the job's lock. So any number of schedulers can work on the same
job, and one that is killed neither repeats an item nor loses one.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q

from executions.auth import lookup
from executions.auth.principal import Principal
from executions.engine import clock, sql
from executions.engine.outages import OUTAGE
from executions.errors import NeedsDecision, NotFound, Refused
from executions.models import Execution, Role
from executions.models.job import Job, JobItem, JobStatus, Outcome
from executions.services.bulk import function_pause, items, job_actions, jobs, retry_outcomes

logger = logging.getLogger(__name__)
_ITEMS_PER_TURN = 50  # then the other jobs get theirs
# The scheduler calls twice a second. A job may catch up for that long, but not for an outage.
_CATCH_UP = timedelta(seconds=1)
_LOOK_AT_SLEEPERS = timedelta(seconds=10)
_TIDY_SECONDS = 60
_tidied_at = float("-inf")


def work() -> bool:
    """Give each job a turn. True if there is more to do at once."""
    global _tidied_at
    function_pause.sweep()
    due = Job.objects.filter(due_at__lte=clock.now()).order_by("id").values_list("id", flat=True)
    unfinished = [job_id for job_id in list(due) if _turn(job_id)]
    if time.monotonic() - _tidied_at > _TIDY_SECONDS and not remove_old():
        _tidied_at = time.monotonic()
    return bool(unfinished)


def remove_old() -> bool:
    """Remove one job that has had its time. False if there was none."""
    now = clock.now()
    abandoned = Q(started_at=None, id__lt=Execution.first_id_at(now - 2 * jobs.DRAFT_LIFE))
    waiting_since_long = Q(ended_at=None, due_at=None, id__lt=Execution.first_id_at(now - jobs.JOB_LIFE))
    old = Job.objects.filter(abandoned | waiting_since_long | Q(ended_at__lt=now - jobs.JOB_LIFE)).first()
    return bool(old and old.delete())


def _turn(job_id: UUID) -> bool:
    with _locked(job_id) as job:
        if job is None:
            return False
        retry_outcomes.follow(job)
    for _ in range(_ITEMS_PER_TURN):
        with _locked(job_id) as job:
            if job is None or not _may_take_another(job, clock.now()):
                return False
            _take_next(job)
    return True


@contextmanager
def _locked(job_id: UUID) -> Iterator[Job | None]:
    """None if another scheduler has it."""
    with sql.atomic():
        job = Job.objects.select_for_update(skip_locked=True).filter(id=job_id).first()
        before = dict(vars(job)) if job else None
        yield job
        if job:
            _move_on(job, clock.now())
            if vars(job) != before:
                job.save()


def _may_take_another(job: Job, now: datetime) -> bool:
    return (
        job.status == JobStatus.RUNNING
        and job.count(Outcome.PENDING) > 0
        and job.trial != 0
        and (job.at_once is None or job.count(Outcome.RUNNING) < job.at_once)
        and (job.next_item_at is None or job.next_item_at <= now)
    )


def _take_next(job: Job) -> None:
    item = items.take(job)
    outcome, detail = _attempt(job, item)
    items.settle(job, item, outcome, detail)
    if outcome in (Outcome.SKIPPED, Outcome.SET_ASIDE):
        return
    job.trial = job.trial and job.trial - 1
    if job.rate and job.next_item_at:
        job.next_item_at = max(job.next_item_at, clock.now() - _CATCH_UP) + timedelta(seconds=1 / job.rate)


def _attempt(job: Job, item: JobItem) -> tuple[str, str]:
    # The role was checked at the go-ahead, and losing it halts the job.
    who = Principal(job.acts_as, Role.ADMIN, None if job.reach is None else frozenset(job.reach))
    try:
        with sql.atomic():
            execution = lookup.execution(who, item.execution_id)
            if execution.retries != item.retries:
                return Outcome.SKIPPED, "It has been retried since it was selected."
            if job.action == "retry" and execution.handled_at and execution.handled_at > job.created_at:
                return Outcome.SKIPPED, "It has been marked as handled since it was selected."
            if job.releases_function and not execution.paused_by_function:
                return Outcome.SKIPPED, "It was no longer held."
            job_actions.ACTIONS[job.action].act(who, item.execution_id, job.reason, **job.options)
    except NeedsDecision:
        return Outcome.SET_ASIDE, "An at-most-once step was interrupted and may have had its effect."
    except NotFound:
        return Outcome.SKIPPED, "It has been deleted or has passed its retention."
    except Refused as refusal:
        return Outcome.SKIPPED, str(refusal)
    except OUTAGE:
        raise  # the database's trouble, not this item's: it gets another turn
    except Exception:
        logger.exception("Job %s could not %s execution %s", job.id, job.action, item.execution_id)
        return Outcome.FAILED, "An unexpected error. The scheduler's log has it."
    return (Outcome.RUNNING if job.action == "retry" else Outcome.SUCCEEDED), ""


def _move_on(job: Job, now: datetime) -> None:
    pending, under_way = job.count(Outcome.PENDING), job.count(Outcome.RUNNING)
    if job.status == JobStatus.RUNNING:
        if not pending and not under_way:
            job.status, job.ended_at = JobStatus.COMPLETED, now
        elif job.trial == 0 and not under_way:
            job.status = JobStatus.TRIED
        elif pending and job.halt_after and sum(job.latest) >= job.halt_after:
            job.status = JobStatus.HALTED
            job.halt_reason = f"{sum(job.latest)} of the last {len(job.latest)} failed."
    if job.status != JobStatus.RUNNING and not under_way:
        job.due_at = now + _LOOK_AT_SLEEPERS if job.count(Outcome.WAITING) else None
