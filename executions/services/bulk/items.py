"""A job's items, and the counts of them that it keeps. The caller holds the job's lock and saves it."""

from contextlib import suppress

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import Exists, OuterRef, QuerySet

from executions.database import clock
from executions.models import Execution, WaitingFor
from executions.models.job import Job, JobItem, Outcome
from executions.services.bulk import job_actions


def add(job: Job, selection: QuerySet[Execution]) -> int:
    """One statement, so the selection is of one moment and never passes through this process's memory."""
    with suppress(EmptyResultSet), connection.cursor() as cursor:
        query, parameters = selection.order_by().values("id", "retries").query.sql_with_params()
        cursor.execute(
            # Without a WHERE, SQLite reads ON CONFLICT as the start of a join condition.
            f"""INSERT INTO {JobItem._meta.db_table} (job_id, execution_id, retries, outcome, detail)
                SELECT %s, s.id, s.retries, 'PENDING', '' FROM ({query}) s WHERE TRUE ON CONFLICT DO NOTHING""",
            [job.id.hex, *parameters],
        )
        job.total, job.last_item = job.total + cursor.rowcount, None
        job.taking_queued = job_actions.ACTIONS[job.action].frees_slots
        _tally(job, Outcome.PENDING, cursor.rowcount)
        return cursor.rowcount
    return 0


def take(job: Job) -> JobItem:
    """The oldest pending one. Starting from the last keeps a long job from reading its finished items again."""
    item = _next_queued(job) if job.taking_queued else None
    item = item or _not_yet_passed(job)[0]
    job.last_item = item.execution_id
    return item


def _next_queued(job: Job) -> JobItem | None:
    """Those that queue for a concurrency key go first, or each would begin in the slot of the one before it.

    Not one that has a caller, which would hear of its end and react to that.
    """
    queued = Execution.objects.filter(id=OuterRef("execution_id"), waiting_for=WaitingFor.SLOT, awaited=False)
    if (item := _not_yet_passed(job).filter(Exists(queued)).first()) is None:
        job.taking_queued, job.last_item = False, None
    return item


def _not_yet_passed(job: Job) -> QuerySet[JobItem]:
    pending = job.items.filter(outcome=Outcome.PENDING).order_by("execution_id")
    return pending.filter(execution_id__gt=job.last_item) if job.last_item else pending


def settle(job: Job, item: JobItem, outcome: str, detail: str = "") -> None:
    _tally(job, item.outcome, -1)
    _tally(job, outcome, 1)
    item.outcome, item.detail = outcome, detail
    item.save(update_fields=["outcome", "detail"])
    if outcome in (Outcome.SUCCEEDED, Outcome.FAILED):
        note_result(job, failed=outcome == Outcome.FAILED)


def note_result(job: Job, *, failed: bool) -> None:
    """The latest results decide when the job halts."""
    if job.halt_after:
        job.latest = [*job.latest, failed][-2 * job.halt_after :]


def settle_pending(job: Job, outcome: str, detail: str = "") -> None:
    settled = job.items.filter(outcome=Outcome.PENDING).update(outcome=outcome, detail=detail)
    _tally(job, Outcome.PENDING, -settled)
    _tally(job, outcome, settled)


def still_applicable(job: Job) -> QuerySet[JobItem]:
    """The pending items whose execution is still as it was when it was selected."""
    return job.items.filter(_applies(job), outcome=Outcome.PENDING)


def drop_inapplicable(job: Job) -> None:
    dropped, _ = job.items.filter(~_applies(job)).delete()
    job.total, job.left_out = job.total - dropped, job.left_out + dropped
    _tally(job, Outcome.PENDING, -dropped)


def _applies(job: Job) -> Exists:
    action = job_actions.ACTIONS[job.action]
    rows = Execution.objects.retained(clock.now()).filter(id=OuterRef("execution_id"), retries=OuterRef("retries"))
    rows = rows.filter(action.applies_to)
    return Exists(rows.exclude(action.moved_on(job)) if action.moved_on else rows)


def _tally(job: Job, outcome: str, change: int) -> None:
    counts = job.counts | {str(outcome): job.count(outcome) + change}
    job.counts = {name: count for name, count in counts.items() if count}
