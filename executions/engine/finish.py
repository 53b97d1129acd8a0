"""What follows when an invocation is over. Pure transitions."""

from dataclasses import dataclass
from datetime import timedelta

from executions import limits
from executions.engine import ending, paths, payloads, timers, whereabouts
from executions.engine.errors import MISMATCH, ErrorObject, TooLarge, error_object
from executions.engine.state import Change
from executions.models import Status


@dataclass(frozen=True)
class Outcome:
    """How an invocation ended. `status` is Lambda's SUCCEEDED, FAILED or PENDING, or one of:

    CRASHED: it raised, exited or timed out, which counts against the execution.
    INTERRUPTED: we cut it short (a pause, a deploy, an outage), which does not. It runs again after `delay` seconds.
    """

    status: str
    result: str | None = None
    error: ErrorObject | None = None
    delay: float = 0


def apply(change: Change, outcome: Outcome) -> None:
    """Needs every open operation in the state and, for PENDING, every one written since the claim."""
    execution = change.execution
    outlived = execution.outlived
    cut_short = outcome.status in ("CRASHED", "INTERRUPTED")
    ending.close_invocation(change, outcome.error if cut_short else None)
    if execution.ended:
        ending.schedule_ended(change)
        return
    if outlived:
        _hand_over_to_retry(change)
    elif outcome.status == "PENDING":
        _suspend(change)
    elif outcome.status == "INTERRUPTED":
        execution.ready_at = change.now + timedelta(seconds=outcome.delay)
    elif outcome.status == "CRASHED":
        _count_crash(change, outcome.error or {})
    else:
        _end(change, outcome)
    if execution.status == Status.PAUSING:
        execution.status = Status.PAUSED
        ending.record_paused(change)
    if not execution.ended:
        timers.fire_due(change)


def _end(change: Change, outcome: Outcome) -> None:
    execution = change.execution
    if execution.moved_from and (outcome.error or {}).get("ErrorType") == MISMATCH:
        execution.version = execution.moved_from
    execution.moved_from = ""
    try:
        payloads.check_size(outcome.result, limits.RESULT_BYTES, "The execution's result")
    except TooLarge as refusal:
        ending.end(change, Status.FAILED, error=refusal.as_error())
    else:
        ending.end(change, outcome.status, result=outcome.result, error=outcome.error)


def _suspend(change: Change) -> None:
    execution = change.execution
    execution.replayed_revision, execution.moved_from = execution.claim_revision, ""
    for operation in sorted(change.open(), key=lambda operation: operation.sequence):
        if operation.option("outcome"):  # an invoke's, held back until now
            timers.fire(change, operation)
    if has_unused_news(change):
        change.wake()
    elif whereabouts.note_waiting(change):
        execution.crashes = 0
    else:
        message = "The handler suspended with no wait, retry, callback or invoke to wait for."
        _count_crash(change, error_object("Execution.NothingToWaitFor", message))


def has_unused_news(change: Change) -> bool:
    """Whether the service finished something during this invocation that the handler may not have acted on.

    Being told is not enough: a suspended branch sleeps through a sibling's checkpoint reply. The proof of use is a
    later checkpoint that the operation's own branch waited for, or the end of a context around it.
    """
    recent = [row for row in change.all() if row.revision > change.execution.claim_revision]
    heard_at: dict[str, int] = {}
    for row in recent:
        waited_for = row.status != "STARTED" or row.type not in ("STEP", "CONTEXT")
        if not row.woke and waited_for and not row.callback_id:
            branch = paths.branch(row.path)
            heard_at[branch] = max(row.revision, heard_at.get(branch, 0))
    for row in recent:
        parent = change.get(row.parent_id)
        if not row.woke or (parent and not parent.open):
            continue
        # A remote FLAT map's operations share one parent, so there a sibling proves nothing.
        in_sequence = not row.path.rpartition("/")[2].startswith("~")
        if not in_sequence or row.status == "READY" or heard_at.get(paths.branch(row.path), 0) < row.revision:
            return True
    return False


def _count_crash(change: Change, error: ErrorObject) -> None:
    execution = change.execution
    execution.crashes += 1
    if not execution.durable:
        ending.end(change, Status.FAILED, error=error)
    elif execution.crashes >= limits.CRASHES_WITHOUT_PROGRESS:
        message = f"{execution.crashes} invocations in a row made no progress. The last: {error.get('ErrorMessage')}"
        ending.end(change, Status.FAILED, error=error | {"ErrorMessage": message})
    else:
        backoff = 0 if execution.crashes == 1 else 2 ** (execution.crashes - 2)
        execution.ready_at = change.now + timedelta(seconds=backoff)
        whereabouts.note(change, None, error)


def _hand_over_to_retry(change: Change) -> None:
    """The execution was retried while this invocation still ran a step, on the promise that it would report."""
    for operation in change.open():
        if operation.at_most_once and operation.status == "STARTED":
            message = f"Step {operation.label!r} was interrupted and may have had its effect. Retry to decide."
            ending.end(change, Status.FAILED, error=error_object("Execution.NeedsDecision", message))
            return
    change.wake()
