"""How an invocation ends, and how an execution ends: transitions, in the order in which they happen.

An execution that has undos does not end when it fails, times out or is cancelled. It is undone first, as
engine/undoing/undo_phase.py decides, and ends then.

The caller writes the change, and then calls `after_end.on_commit` to tell the execution's callers.
"""

from dataclasses import dataclass
from datetime import timedelta

from executions import limits
from executions.engine import current_operation, history, pausing, suspension, telemetry, timers
from executions.engine.state import Change
from executions.engine.undoing import undo, undo_phase
from executions.errors import MISMATCH, ErrorObject, TooLarge, error_object
from executions.formats import payloads
from executions.models import Status, WaitingFor

WORKER_LOST = "Runtime.WorkerLost"
# Interruptions that come before the handler has begun.
_NOT_BEGUN = ("Runtime.ImportModuleError", "Runtime.NoSandbox", "Runtime.Unreachable")


@dataclass(frozen=True)
class Outcome:
    """How an invocation ended. `status` is Lambda's SUCCEEDED, FAILED or PENDING, or one of:

    CRASHED: it raised, exited or timed out, which counts against the execution.
    INTERRUPTED: it was cut short from outside: by a pause or a deploy or, with an `error`, by an outage, a lost worker
    or code that does not import. It runs again after `delay` seconds.
    """

    status: str
    result: str | None = None
    error: ErrorObject | None = None
    delay: float = 0

    @property
    def is_mismatch(self) -> bool:
        return (self.error or {}).get("ErrorType") == MISMATCH


def end_invocation(change: Change, outcome: Outcome) -> None:
    """Needs every open operation in the state and, for PENDING, every one written since the claim."""
    execution = change.execution
    outlived = execution.outlived
    cut_short = outcome.status in ("CRASHED", "INTERRUPTED")
    release_claim(change, outcome.error if cut_short else None)
    if execution.ended:
        schedule_ended(change)
        return
    if execution.undoing and (outlived or outcome.status == "SUCCEEDED"):
        carry_on_undoing(change, was_invoked=not outlived)
    elif outlived:
        _hand_over_to_retry(change)
    elif outcome.status == "PENDING":
        if not suspension.suspend(change):
            message = "The handler suspended with no wait, retry, callback or invoke to wait for."
            _count_crash(change, error_object("Execution.NothingToWaitFor", message))
    elif outcome.status == "INTERRUPTED":
        execution.ready_at = change.now + timedelta(seconds=outcome.delay)
        if outcome.error:
            _count_interruption(change, outcome.error)
    elif outcome.status == "CRASHED":
        _count_crash(change, outcome.error or {})
    else:
        _end_as_the_handler_did(change, outcome)
    if execution.status == Status.PAUSING:
        execution.status = Status.PAUSED
        pausing.record_paused(change)
    if not execution.ended:
        apply_due(change)


def release_claim(change: Change, error: ErrorObject | None = None) -> None:
    execution = change.execution
    if not execution.ended and execution.invoked_at:
        change.record(
            "InvocationCompleted",
            error=payloads.bounded_error(error),
            StartTimestamp=execution.invoked_at.timestamp(),
            EndTimestamp=change.now.timestamp(),
            RequestId=execution.request_id,
        )
        telemetry.note_invocation_end(change)
    execution.token = execution.lease_until = None
    execution.outlived = execution.kill = execution.lease_lapsed = False


def _hand_over_to_retry(change: Change) -> None:
    """The execution was retried while this invocation still ran a step, on the promise that it would report."""
    for operation in change.open():
        if operation.at_most_once and operation.status == "STARTED":
            message = f"Step {operation.label!r} was interrupted and may have had its effect. Retry to decide."
            fail(change, Status.FAILED, error_object("Execution.NeedsDecision", message))
            return
    change.wake()


def _count_interruption(change: Change, error: ErrorObject) -> None:
    execution, cause = change.execution, error.get("ErrorType")
    execution.interruptions += 1
    execution.lost_workers += cause == WORKER_LOST and not execution.worker_draining
    if not execution.durable and cause not in _NOT_BEGUN:
        message = f"{error.get('ErrorMessage')} A plain function runs only once, and this one may have had its effect."
        end_execution(change, Status.FAILED, error=error | {"ErrorMessage": message})
    elif execution.lost_workers >= limits.LOST_WORKERS_WITHOUT_PROGRESS:
        message = (
            f"{execution.lost_workers} workers in a row died while running this execution, which at the end had its "
            "worker to itself. It may use more memory than the worker has, or kill the worker's process."
        )
        fail(change, Status.FAILED, error | {"ErrorMessage": message})
    else:
        current_operation.note_recovering(change, error)


def _count_crash(change: Change, error: ErrorObject) -> None:
    execution = change.execution
    execution.crashes += 1
    if not execution.durable:
        end_execution(change, Status.FAILED, error=error)
    elif execution.crashes >= limits.CRASHES_WITHOUT_PROGRESS:
        message = f"{execution.crashes} invocations in a row made no progress. The last: {error.get('ErrorMessage')}"
        fail(change, Status.FAILED, error | {"ErrorMessage": message})
    else:
        backoff = 0 if execution.crashes == 1 else 2 ** (execution.crashes - 2)
        execution.ready_at = change.now + timedelta(seconds=backoff)
        current_operation.note_recovering(change, error)


def _end_as_the_handler_did(change: Change, outcome: Outcome) -> None:
    execution = change.execution
    if execution.moved_from and outcome.is_mismatch:
        execution.version = execution.moved_from
    execution.moved_from = ""
    try:
        payloads.check_size(outcome.result, limits.RESULT_BYTES, "The execution's result")
    except TooLarge as refusal:
        outcome = Outcome("FAILED", error=refusal.as_error())
    if outcome.status == "FAILED":
        fail(change, Status.FAILED, outcome.error or {})
    else:
        end_execution(change, outcome.status, result=outcome.result)


def apply_due(change: Change) -> None:
    """Fire the timers that are due, and end the execution if its deadline has passed. Needs every open operation."""
    execution = change.execution
    overdue = not execution.deadline_paused and execution.deadline <= change.now
    timers.fire_until(change, execution.deadline if overdue else change.now)
    if overdue and execution.undoing:
        if undo_phase.pass_deadline(change):
            end_undone(change)
    elif overdue:
        message = f"The execution passed its deadline (execution_timeout is {execution.execution_timeout:,} s)."
        if execution.waiting_for == WaitingFor.RECOVERY:
            message += f" Its last invocation was cut short: {execution.error_message}"
        fail(change, Status.TIMED_OUT, error_object("Execution.Timeout", message))
    else:
        timers.reschedule(change)


def fail(change: Change, status: str, error: ErrorObject) -> None:
    """End the execution as FAILED or TIMED_OUT, after its undos if it has any. Needs every open operation."""
    if change.execution.undoing:
        undo_phase.blame(change, error)
        carry_on_undoing(change, was_invoked=True)
    # After a mismatch the code is at fault, and the execution carries on once that is mended.
    elif error.get("ErrorType") != MISMATCH and undo_phase.may_be_needed(change):
        undo_phase.begin(change, status, error)
        carry_on_undoing(change)
    else:
        end_execution(change, status, error=error)


def cancel(change: Change, error: ErrorObject) -> None:
    """The caller goes on to cancel the children. Needs every open operation in the state."""
    execution = change.execution
    if execution.undoing:
        undo_phase.see_through(change)
    elif execution.token or undo.live_children(execution).exists() or undo_phase.may_be_needed(change):
        undo_phase.begin(change, Status.STOPPED, error)
        carry_on_undoing(change)
    else:
        execution.ending_as = Status.STOPPED
        _end(change, Status.STOPPED, None, error)


def carry_on_undoing(change: Change, *, was_invoked: bool = False) -> None:
    """End the execution if its undos are over. Needs every open operation."""
    if undo_phase.advance(change, was_invoked=was_invoked):
        end_undone(change)


def end_undone(change: Change) -> None:
    """End in the way that was decided before the undos ran."""
    end_execution(change, change.execution.ending_as, error=undo.open_group(change).error)


def end_execution(change: Change, status: str, *, result: str | None = None, error: ErrorObject | None = None) -> None:
    """Needs every open operation in the state. They stay as they are, for a retry to carry on from."""
    undos_left = undo.close(change) if change.execution.undoing else []
    _end(change, status, result, error)
    if undos_left:
        undo.note_failure(change, undos_left)


def _end(change: Change, status: str, result: str | None, error: ErrorObject | None) -> None:
    execution = change.execution
    error = None if status == Status.SUCCEEDED else payloads.bounded_error(error) or {}
    change.record("Execution" + history.VERBS[status], payload=result, error=error)
    execution.status, execution.ended_at, execution.ready_at = status, change.now, None
    execution.outlived = execution.token is not None
    execution.handled_at = execution.handled_failures = None
    execution.tallied, execution.announced = False, status not in (Status.FAILED, Status.TIMED_OUT)
    pausing.clear_pause(execution)
    current_operation.note_end(change, error)
    telemetry.note_execution_end(change)
    change.touch_callbacks()
    execution.expires_at = change.now + timedelta(days=execution.retention_days)
    if not execution.on_hold and execution.parent_id is None:
        execution.purge_at = execution.expires_at
    schedule_ended(change)


def schedule_ended(change: Change) -> None:
    """An ended execution stays due until `after_end` has run and its last invocation is over."""
    execution = change.execution
    execution.due_at = execution.lease_until
    if execution.has_dependents:
        # Whoever ended it runs `after_end` at once; the scheduler only covers for a crash.
        change.look_by(change.now + timedelta(seconds=1))
