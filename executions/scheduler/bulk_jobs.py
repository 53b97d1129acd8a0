"""Carrying jobs out.

An action commits together with its item's outcome, under the job's lock. So any number of schedulers can work on the
same job, and one that is killed neither repeats an item nor loses one.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q

from executions.auth import access_changes, lookup
from executions.auth.principal import Principal
from executions.database import clock, outages, sql
from executions.engine import store
from executions.errors import NeedsDecision, NotFound, Refused
from executions.models import Execution, Role
from executions.models.job import Job, JobItem, JobStatus, Outcome
from executions.services.bulk import function_pause, items, job_actions, jobs, retry_outcomes

logger = logging.getLogger(__name__)
_ITEMS_PER_TURN, _SECONDS_PER_TURN = 50, 1  # then the other jobs get theirs
# The scheduler calls twice a second. A job may catch up for that long, but not for an outage.
_CATCH_UP = timedelta(seconds=1)
_LOOK_AT_SLEEPERS = timedelta(seconds=10)
_LOOK_AT_HALTED = timedelta(seconds=3)
_ERRORS_BEFORE_SET_ASIDE = 3
_REST_AFTER_ERROR = timedelta(seconds=1)
_TIDY_SECONDS = 60
_tidied_at = float("-inf")


def work() -> bool:
    """Give each job a turn. True if there is more to do at once."""
    global _tidied_at
    function_pause.sweep()
    unfinished = False
    for job_id in _due():
        with outages.log_and_continue("work on a bulk job"):
            unfinished |= _turn(job_id)
    if time.monotonic() - _tidied_at > _TIDY_SECONDS and not remove_old():
        _tidied_at = time.monotonic()
    return unfinished


def _due() -> list[UUID]:
    if not sql.any_due(Job, "due_at", now := clock.now()):
        return []
    return list(Job.objects.filter(due_at__lte=now).order_by("id").values_list("id", flat=True))


def remove_old() -> bool:
    """Remove one job that has had its time. False if there was none."""
    now = clock.now()
    abandoned = Q(started_at=None, id__lt=Execution.first_id_at(now - 2 * jobs.DRAFT_LIFE))
    long_halted = Q(status__in=[JobStatus.TRIED, JobStatus.HALTED], id__lt=Execution.first_id_at(now - jobs.JOB_LIFE))
    old = Job.objects.filter(abandoned | long_halted | Q(ended_at__lt=now - jobs.JOB_LIFE)).first()
    return bool(old and old.delete())


def _turn(job_id: UUID) -> bool:
    with _locked(job_id) as job:
        if job is None:
            return False
        retry_outcomes.follow(job)
        if job.status == JobStatus.RUNNING and not job.releases_function:
            access_changes.halt_if_access_is_lost(job, job_actions.ACTIONS[job.action].permission)
        if job.needs_go_ahead and not items.still_applicable(job).exists():
            items.settle_pending(job, Outcome.SKIPPED, "It no longer needed the action while the job was waiting.")
    until = time.monotonic() + _SECONDS_PER_TURN
    for _ in range(_ITEMS_PER_TURN):
        if not _take_next(job_id):
            return False
        if time.monotonic() > until:
            break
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


def _take_next(job_id: UUID) -> bool:
    """False if the job can do no more just now."""
    item = None
    try:
        with _locked(job_id) as job:
            if job is None or not _may_take_another(job, clock.now()):
                return False
            item = items.take(job)
            _carry_out(job, item)
    except Exception:
        if item is None:
            raise
        logger.exception("Job %s could not act on execution %s", job_id, item.execution_id)
        outages.drop_connection()
        _count_error(job_id, item.execution_id)
        return False
    return True


def _count_error(job_id: UUID, execution_id: UUID) -> None:
    """An item's own error can look like an outage. In a real one this write fails too, and so nothing is counted."""
    with _locked(job_id) as job:
        if job is None or not (item := job.items.filter(execution_id=execution_id, outcome=Outcome.PENDING).first()):
            return
        item.errors += 1
        item.save(update_fields=["errors"])
        if item.errors < _ERRORS_BEFORE_SET_ASIDE:
            job.next_item_at = clock.now() + _REST_AFTER_ERROR
        else:
            detail = f"The action raised an error {item.errors} times, and changed nothing. The scheduler's log has it."
            items.settle(job, item, Outcome.SET_ASIDE, detail)
            items.note_result(job, failed=True)


def _carry_out(job: Job, item: JobItem) -> None:
    outcome, detail = _attempt(job, item)
    items.settle(job, item, outcome, detail)
    if outcome in (Outcome.SKIPPED, Outcome.SET_ASIDE):
        return
    job.trial = job.trial and job.trial - 1
    if job.rate and job.next_item_at:
        job.next_item_at = max(job.next_item_at, clock.now() - _CATCH_UP) + timedelta(seconds=1 / job.rate)


def _attempt(job: Job, item: JobItem) -> tuple[str, str]:
    # The role was checked at the go-ahead, and losing it halts the job.
    reach = None if job.reach is None else frozenset(job.reach)
    who, action = (
        Principal(job.acts_as, Role.ADMIN, reach, access_key_id=job.acts_as_key),
        job_actions.ACTIONS[job.action],
    )
    try:
        with sql.atomic():
            execution = lookup.execution(who, item.execution_id)
            if execution.retries != item.retries:
                return Outcome.SKIPPED, "It has been retried since it was selected."
            if job.releases_function:
                if not execution.paused_by_function:
                    return Outcome.SKIPPED, "It was no longer held."
            elif action.moved_on:
                store.execution(execution.id, lock=True)  # so that it cannot move on between this look and the action
                if Execution.objects.filter(action.moved_on(job), id=execution.id).exists():
                    return Outcome.SKIPPED, f"It has {action.moved_on_text} since it was selected."
            action.run(who, item.execution_id, job.reason, **job.options)
    except NeedsDecision as refusal:
        if refusal.after_undo:
            return Outcome.SET_ASIDE, "It would repeat work that was not undone, so a person must decide on this retry."
        return Outcome.SET_ASIDE, "A step may already have had its effect, so a person must decide on this retry."
    except NotFound:
        return Outcome.SKIPPED, "It has been deleted or has passed its retention."
    except Refused as refusal:
        return Outcome.SKIPPED, str(refusal)
    return (Outcome.RUNNING if job.is_retry else Outcome.SUCCEEDED), ""


def _move_on(job: Job, now: datetime) -> None:
    pending, under_way = job.count(Outcome.PENDING), job.count(Outcome.RUNNING)
    if (job.status == JobStatus.RUNNING or job.needs_go_ahead) and not pending and not under_way:
        job.status, job.ended_at, job.halt_reason = JobStatus.COMPLETED, now, ""
    elif job.status == JobStatus.RUNNING:
        if job.trial == 0 and not under_way:
            job.status = JobStatus.TRIED
        elif pending and job.halt_after and sum(job.latest) >= job.halt_after:
            job.status = JobStatus.HALTED
            job.halt_reason = f"{sum(job.latest)} of the last {len(job.latest)} failed."
    if job.status == JobStatus.RUNNING or under_way:
        return
    if job.needs_go_ahead:
        job.due_at = now + _LOOK_AT_HALTED
    else:
        job.due_at = now + _LOOK_AT_SLEEPERS if job.count(Outcome.WAITING) else None
