"""What an operator can do to an execution, short of retrying it."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from executions import limits
from executions.database import clock, sql
from executions.engine import (
    after_end,
    current_operation,
    descendants,
    ending,
    expiry,
    last_steps,
    pausing,
    store,
    timers,
)
from executions.engine.checkpoints import head_start
from executions.engine.descendants import Reach
from executions.engine.flow import holding
from executions.engine.signaling import chains
from executions.engine.state import Change
from executions.errors import Conflict, ErrorObject, Invalid, NotFound, error_object
from executions.formats import durations
from executions.models import Execution, Status, WaitingFor


def _require_live(change: Change, verb: str) -> None:
    if change.execution.ended:
        raise Conflict(f"Cannot {verb} this execution: it has ended as {change.execution.status}.")


def stop(
    execution_id: UUID,
    error: ErrorObject | None = None,
    *,
    kill: bool = False,
    children: bool = False,
    reach: Reach = descendants.EVERYTHING,
) -> Execution:
    """A running step is left to finish and its result is kept, unless `kill`, which also works after the end."""
    error = error if error is not None else error_object("Execution.Stopped", "Stopped by an operator.")
    with sql.atomic():
        with store.locked(execution_id) as change:
            _stop(change, error, kill)
        after_end.on_commit(change.execution)
        if children:
            stop_each(descendants.walk(change.execution, reach), error, reach, kill=kill)
    return change.execution


def stop_each(executions: Iterable[Execution], error: ErrorObject, reach: Reach, *, kill: bool = False) -> None:
    """Stop those that are within reach and have not ended, and audit it on each."""
    for execution in executions:
        if reach.covers(execution.function) and (not execution.ended or (kill and execution.token)):
            with suppress(Conflict, NotFound):  # it has ended meanwhile
                with sql.atomic(), store.locked(chains.latest(execution, lock=True).id) as change:
                    _stop(change, error, kill)
                    change.rows += reach.audit("stop", change.execution)
                after_end.on_commit(change.execution)


def _stop(change: Change, error: ErrorObject, kill: bool) -> None:
    execution = change.execution
    if not (kill and execution.ended and execution.token):
        _require_live(change, "stop")
        ending.end_execution(change, Status.STOPPED, error=error)
    execution.kill = kill and execution.token is not None
    head_start.wait_out(execution)


def pause(execution_id: UUID, reason: str = "", *, pause_deadline: bool = False) -> Execution:
    """Steps that are running finish, and nothing new starts. Waits and callbacks still complete."""
    with store.locked(execution_id) as change:
        execution = change.execution
        if execution.status != Status.RUNNING:
            raise Conflict(f"Cannot pause this execution: it is {execution.status}.")
        execution.paused_at, execution.pause_reason = change.now, reason
        execution.deadline_paused = pause_deadline or execution.queued_for_slot
        execution.status = Status.PAUSING if execution.token else Status.PAUSED
        if not execution.token:
            pausing.record_paused(change)
        timers.reschedule(change)
        head_start.wait_out(execution)
    return execution


def resume(execution_id: UUID, reason: str = "") -> Execution:
    with store.locked(execution_id) as change:
        execution = change.execution
        if execution.paused_at is None:
            raise Conflict(f"Cannot resume this execution: it is {execution.status}, not paused.")
        if execution.status == Status.PAUSED:
            pausing.record_resumed(change, reason)
        paused_for = holding.time_lost_to_pause(change)
        execution.status = Status.RUNNING
        pausing.clear_pause(execution)
        timers.move_deadline(change, execution.deadline + paused_for)
    return execution


def wake(execution_id: UUID, operation_id: str | None = None, *, only_retries: bool = False) -> Execution:
    """End one wait or backoff early, or all of them."""
    with store.locked(execution_id) as change:
        _require_live(change, "wake")
        execution = change.execution
        if execution.waiting_for == WaitingFor.START and operation_id is None and not only_retries:
            holding.end_delay(change)
            return execution
        sleeping = [
            operation
            for operation in change.open()
            if operation_id in (None, operation.id)
            and (operation.status == "PENDING" or (operation.type == "WAIT" and not only_retries))
        ]
        backing_off = operation_id is None and execution.ready_at is not None and execution.ready_at > change.now
        if not sleeping and not backing_off:
            raise Conflict("There is no wait or backoff to end.")
        execution.ready_at = execution.ready_at and min(execution.ready_at, change.now)
        for operation in sorted(sleeping, key=lambda operation: operation.sequence):
            timers.fire(change, operation)
    return execution


def extend_deadline(execution_id: UUID, seconds: int) -> Execution:
    with store.locked(execution_id) as change:
        _require_live(change, "extend")
        room = limits.YEAR_SECONDS - int((change.execution.deadline - change.now).total_seconds())
        if not 1 <= seconds <= room:
            raise Invalid(
                f"The deadline can be extended by at least 1 second and at most {durations.spoken(room)}: it can be no "
                "more than 366 days away."
            )
        timers.move_deadline(change, change.execution.deadline + timedelta(seconds=seconds))
    return change.execution


def mark_handled(execution_id: UUID) -> Execution:
    """Take a failure off the overview. A retry, or a later failure, brings it back."""
    with store.locked(execution_id) as change:
        if change.execution.status == Status.SUCCEEDED:
            raise Conflict("This execution succeeded: there is no failure to mark as handled.")
        current_operation.mark_handled(change)
    return change.execution


def set_hold(execution_id: UUID, held: bool) -> Execution:
    """A hold suspends expiry, for the execution and its descendants."""
    with sql.atomic():
        with store.locked(execution_id, store.NONE) as change:
            change.execution.on_hold = held
        expiry.refresh(execution_id)
        return Execution.objects.get(id=execution_id)


def delete(execution_id: UUID) -> Execution:
    # A caller that still waits for this outcome gets it first.
    after_end.run(store.execution(execution_id))
    with sql.atomic():
        execution = store.execution(execution_id, lock=True)
        if not execution.ended:
            raise Conflict(f"Cannot delete this execution: it is {execution.status}. Stop it first.")
        if expiry.holds([execution.id]):
            raise Conflict(
                "Cannot delete this execution: it, or one that invoked it, is on hold. Release the hold first."
            )
        if execution.token and last_steps.counted([execution.id]).exists():
            raise Conflict(
                "Cannot delete this execution yet: a step of it is still running, and counts towards a limit. "
                "Wait for the step, or kill it."
            )
        expiry.remove([execution.id])
        for child_id in (
            Execution.objects.retained(clock.now()).filter(parent_id=execution.id).values_list("id", flat=True)
        ):
            expiry.refresh(child_id)
    return execution
