"""The scheduler's work: taking executions whose due time has come and applying it."""

import logging
import time
from datetime import UTC, datetime, timedelta
from uuid import UUID

from django.db.models import F

from executions.database import clock, sql
from executions.database.outages import OUTAGE
from executions.engine import after_end, ending, leases, store
from executions.engine.retrying import retry
from executions.engine.starting import start
from executions.engine.state import Change, State
from executions.engine.undoing import cancelling, undo
from executions.models import Execution

logger = logging.getLogger(__name__)
BATCH = 100
TURN_SECONDS = 0.25
_STALL_SECONDS = 1
_LONGEST_BACKOFF_SECONDS = 300


def next_due() -> datetime | None:
    rows = sql.run(f"SELECT due_at FROM {Execution._meta.db_table} WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1")
    return rows[0][0].replace(tzinfo=rows[0][0].tzinfo or UTC) if rows else None


def run_due() -> int:
    """One turn: apply what is due, oldest first, until the time is up. Returns how many executions it handled."""
    turn_ends = time.monotonic() + TURN_SECONDS
    due = Execution.objects.filter(due_at__lte=clock.now()).order_by("due_at")
    handled = 0
    for execution_id in list(due.values_list("id", flat=True)[:BATCH]):
        try:
            handled += _advance(execution_id)
        except Exception as error:
            if isinstance(error, OUTAGE):
                sql.run("SELECT 1")  # raises if the fault is the database's and not this row's
            logger.exception("Could not advance execution %s", execution_id, extra={"execution_id": str(execution_id)})
            _postpone(execution_id, error)
            handled += 1
        if time.monotonic() >= turn_ends:
            break
    return handled


def _advance(execution_id: UUID) -> bool:
    asked = time.monotonic()
    with sql.atomic():
        lock = " FOR UPDATE SKIP LOCKED" if sql.is_postgres() else ""
        rows = sql.select(Execution, f"t.id = %s AND t.due_at <= %s{lock}", [execution_id, clock.now()])
        if not rows:
            return False
        change = Change(State(rows[0], store.operations(rows[0], store.OPEN)), clock.now())
        execution = change.execution
        leases.expire(change, stalled=time.monotonic() - asked > _STALL_SECONDS)
        if execution.ended:
            ending.schedule_ended(change)
        else:
            start.begin_if_due(change)
            ending.apply_due(change)
        execution.scheduler_failures, execution.scheduler_error = 0, ""
        store.write_locked(change)
        if execution.undoing:
            execution = _attend_to_undoing(change)
    after_end.run(execution)
    return True


def _attend_to_undoing(change: Change) -> Execution:
    """Do what takes the locks of other executions: cancel its children, or retry it now that its undos are over."""
    group = undo.open_group(change)
    if group.due_at is None or group.due_at > change.now:
        return change.execution
    if group.option("listed"):
        return retry.after_undos(change.execution.id)
    if not group.option("children_cancelled"):
        return cancelling.cancel_children(change.execution)
    with store.locked(change.execution.id) as change:
        ending.carry_on_undoing(change)
    return change.execution


def _postpone(execution_id: UUID, error: Exception) -> None:
    row = Execution.objects.filter(id=execution_id)
    failures = row.values_list("scheduler_failures", flat=True).first() or 0
    row.update(
        due_at=clock.now() + timedelta(seconds=min(2 ** min(failures, 10), _LONGEST_BACKOFF_SECONDS)),
        scheduler_failures=failures + 1,
        scheduler_error=f"{type(error).__name__}: {error}"[:500],
        revision=F("revision") + 1,
    )
