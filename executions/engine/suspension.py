"""What follows when a handler suspends: it waits, or is invoked again at once. Pure transitions."""

from executions.engine import current_operation, paths, timers
from executions.engine.state import Change
from executions.models import WaitingFor


def suspend(change: Change) -> bool:
    """False if the handler has nothing to wait for. Needs the open operations and all written since the claim."""
    execution = change.execution
    execution.replayed_revision, execution.moved_from = execution.claim_revision, ""
    for operation in sorted(change.open(), key=lambda operation: operation.sequence):
        if operation.option("outcome"):  # an invoke's, held back until now
            timers.fire(change, operation)
    if has_unused_updates(change):
        change.wake()
    elif current_operation.note_waiting(change):
        if execution.waiting_for != WaitingFor.LIMIT:  # a step that has just crashed may be waiting to do so again
            change.note_progress()
    else:
        return False
    return True


def has_unused_updates(change: Change) -> bool:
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
