"""From a failure, timeout or cancel to the end: running steps report, children are cancelled, and the undos run.

These transitions say when the phase is over, and engine/ending.py then ends the execution. All need every open
operation in the state.
"""

from executions.engine import pausing, timers
from executions.engine.state import Change
from executions.engine.undoing import undo, undo_record
from executions.errors import ErrorObject, error_object
from executions.formats import payloads
from executions.models import Status


def may_be_needed(change: Change) -> bool:
    """Whether there is a step to undo, or could be one when the invocation in progress has reported."""
    if not change.execution.has_undos:
        return undo.may_inherit(change.execution)
    undo.load_record(change)
    return change.execution.token is not None or bool(undo_record.steps_to_undo(change.all()))


def begin(change: Change, status: str, error: ErrorObject) -> None:
    _lift_pause(change)
    undo.begin(change, status, payloads.bounded_error(error) or {})


def see_through(change: Change) -> None:
    """A cancel during the phase makes sure that it leads to the end, and not to a pause or a retry."""
    _lift_pause(change)
    change.edit(undo.open_group(change)).set_options(then_retry=None)


def _lift_pause(change: Change) -> None:
    execution = change.execution
    if execution.status == Status.PAUSED:
        pausing.record_resumed(change, "Resumed to be cancelled or undone.")
    if execution.paused_at:
        execution.status = Status.RUNNING
        pausing.clear_pause(execution)
        undo.renew_deadline(change)


def advance(change: Change, *, was_invoked: bool = False, overdue: bool = False) -> bool:
    """Wait for the running steps, the children and the undos in turn. True when the execution is to end."""
    execution, group = change.execution, undo.open_group(change)
    if execution.token is None and not (was_invoked or overdue) and undo.may_inherit(execution, own_rows=1):
        change.wake()
    elif execution.token is None and not group.option("listed"):
        undo.load_record(change)
        undo.set_aside(change)
        steps = undo_record.steps_to_undo(change.all())
        children_matter = not overdue and (steps or undo.is_cancelled(group))
        if not (children_matter and undo.must_wait_for_children(change, group)):
            undo.list_undos(change, group, steps)
    if execution.token is None and (group := undo.open_group(change)).option("listed"):
        if undos := change.open(group.id):
            if all(row.status != "PENDING" for row in undos):
                change.wake()
        elif group.option("then_retry"):
            timers.set_due(change, change.edit(group), change.now)  # a retry takes locks, so the scheduler does it
        else:
            return True
    timers.reschedule(change)
    return False


def blame(change: Change, error: ErrorObject) -> None:
    """The invocation failed, or kept crashing. An undo that had begun is to blame, and otherwise none can run."""
    undos = change.open(undo.open_group(change).id)
    for row in sorted([row for row in undos if row.status == "STARTED"] or undos, key=lambda row: row.sequence):
        undo.fail_undo(change, row, error)
    change.note_progress()


def pass_deadline(change: Change) -> bool:
    """Wait no longer for the children or, after those, for the undos. True when the execution is to end."""
    group = undo.open_group(change)
    if not group.option("listed") and change.execution.token is None:
        return advance(change, overdue=True)
    error = error_object("Execution.Timeout", "The undos passed their deadline before this one had succeeded.")
    for row in sorted(change.open(group.id), key=lambda row: row.sequence):
        if row.status != "STARTED" or change.execution.token is None:  # one that is running may still report
            undo.fail_undo(change, row, error)
    return True
