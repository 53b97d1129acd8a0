"""The rows of an execution that is being undone. engine/undoing/undo_phase.py decides when these transitions happen.

Unlike other transitions these read the database: an undo can lie in a context that finished long ago.
"""

import hashlib
from datetime import timedelta
from itertools import islice
from typing import Any

from django.db.models import QuerySet

from executions import limits
from executions.database.rows import build
from executions.engine import current_operation, history, store, timers
from executions.engine.state import Change
from executions.engine.undoing import undo_record
from executions.errors import CANCELLED, ErrorObject
from executions.formats import payloads
from executions.models import Execution, Operation, WaitingFor

# A child's end asks for a look at once. This covers a child whose end could not.
_LOOK_AT_CHILDREN = timedelta(seconds=30)
_UNFINISHED = "t.status IN ('STARTED', 'PENDING', 'READY') AND NOT t.discarded"
_IDS_IN_A_QUERY = 500
_LEAST_SECONDS = 86400


def note_step(change: Change, step: Operation) -> None:
    """A checkpoint has just started or finished this step."""
    execution = change.execution
    if step.option("undo"):
        execution.has_undos = True
    elif execution.has_undos and undo_record.is_undo(step):
        if step.status == "STARTED" and not step.attempt:
            step.started_at = change.now  # its row was written when the undos were listed
        elif step.status == "SUCCEEDED" and execution.ended:  # it was running when the execution was stopped
            execution.failed_undos -= 1


def load_record(change: Change) -> None:
    """Add to the state the operations that it lacks. Finished ones come without their results, and are not to edit."""
    state = change.state
    rows = store.outlines(state.execution) + store.operations(state.execution, _UNFINISHED)
    state.absorb(state.execution, [row for row in rows if row.id not in state.operations])


def replayed(execution: Execution) -> list[Operation]:
    """What an ordinary replay needs, and what lies directly in the finished contexts that hold an undo."""
    outlines = store.outlines(execution)
    wanted = {undo.option("step") for undo in undo_record.current_undos(outlines) if not undo.finished}
    holders = undo_record.holders(row for row in outlines if row.id in wanted)
    contexts = (row.id for row in outlines if row.path in holders and row.finished)
    rows = store.operations(execution, store.REPLAYED)
    while ids := list(islice(contexts, _IDS_IN_A_QUERY)):
        rows += store.operations(execution, f"t.parent_id IN ({', '.join(['%s'] * len(ids))})", *ids)
    return rows


def may_inherit(execution: Execution, own_rows: int = 0) -> bool:
    """Whether it continues an execution that had undos, and has yet to declare them again in its first step.

    That one step is run even after a cancel, or what the chain holds would never be given back.
    """
    if not execution.continued_from or execution.operation_count > own_rows:
        return False
    return not Execution.objects.filter(id=execution.continued_from, has_undos=False).exists()


def open_group(change: Change) -> Operation:
    return next(row for row in change.open("") if undo_record.is_group(row))


def is_cancelled(group: Operation) -> bool:
    return (group.error or {}).get("ErrorType") == CANCELLED


def begin(change: Change, status: str, error: ErrorObject) -> None:
    """From now on the invocation in progress may only report its running steps. Needs every open operation."""
    execution = change.execution
    execution.ending_as, execution.outlived, execution.ready_at = status, execution.token is not None, None
    execution.handled_at = execution.handled_failures = None
    change.note_progress()
    if not execution.held_back:
        change.stop_waiting()
    current_operation.note(change, None, None)
    set_aside(change)
    renew_deadline(change)
    name = "cancel" if error.get("ErrorType") == CANCELLED else "undo"
    values = {"name": name, "type": "CONTEXT", "sub_type": undo_record.GROUP, "path": undo_record.GROUP_PATH}
    group = _add(change, f"group/{execution.revision}", values | {"status": "STARTED", "error": error})
    history.record(change, group)


def renew_deadline(change: Change) -> None:
    change.execution.deadline = change.now + timedelta(seconds=seconds_allowed(change.execution))


def seconds_allowed(execution: Execution) -> int:
    """A short execution_timeout must not cut the undos' retries short."""
    return max(execution.execution_timeout, _LEAST_SECONDS)


def set_aside(change: Change) -> None:
    """Nothing waits for the handler's open operations any more: callbacks close and timers do not fire.

    Steps and contexts are left alone while an invocation may still report on them.
    """
    for operation in undo_record.of_handler(change.open()):
        if change.execution.token is None or operation.type not in ("STEP", "CONTEXT"):
            change.edit(operation).abandoned = True


def _restore(change: Change) -> None:
    """Reverse `set_aside`, so that the ended execution is like any other, and a retry can carry on from it."""
    abandoned = [row for row in change.all() if row.abandoned and not row.finished]
    for operation in sorted(abandoned, key=lambda row: row.path.count("/")):
        parent = change.get(operation.parent_id)
        if parent is None or parent.open:
            change.edit(operation).abandoned = False


def must_wait_for_children(change: Change, group: Operation) -> bool:
    """If so, the group's due time asks the scheduler to cancel them, or to look again. Needs the whole record."""
    execution = change.execution
    if not execution.has_children and not any(row.child_id for row in change.all()):
        return False
    if not group.option("children_cancelled"):
        moment = change.now
    elif live_children(execution).exclude(ending_as="").exists():
        moment = change.now + _LOOK_AT_CHILDREN
    else:
        return False
    timers.set_due(change, change.edit(group), moment)
    execution.ready_at = None
    if not execution.held_back:
        execution.waiting_for, execution.waiting_since = WaitingFor.INVOKE.value, group.started_at
        current_operation.note(change, group, None)
    return True


def live_children(caller: Execution) -> QuerySet[Execution]:
    """Those that it started, and those that an idempotency key gave it."""
    invokes = Operation.objects.filter(execution_id=caller.id, child__isnull=False, status="STARTED", discarded=False)
    own = Execution.objects.filter(parent_id=caller.id).values("id")
    return Execution.objects.filter(ended_at=None, id__in=own.union(invokes.values("child_id")))


def list_undos(change: Change, group: Operation, steps: list[Operation]) -> None:
    """Write a row for each undo, so that none can be forgotten. They may go past the limit on operations."""
    group = change.edit(group)
    group.set_options(listed=True)
    group.due_at = None
    renew_deadline(change)
    for position, step in enumerate(steps, 1):
        values = {
            "parent_id": group.id,
            "name": f"undo {step.label}"[: limits.OPERATION_NAME_CHARS],
            "type": "STEP",
            "sub_type": undo_record.UNDO,
            "status": "READY",
            "path": f"{group.path}/{position}",
            "options": {"step": step.id, "source": step.option("source")},
        }
        _add(change, f"{group.id}/{step.id}", values)


def _add(change: Change, identity: str, values: dict[str, Any]) -> Operation:
    execution = change.execution
    execution.operation_count += 1
    values |= {
        "execution_id": execution.id,
        "id": hashlib.sha256(f"undo/{identity}".encode()).hexdigest(),
        "sequence": execution.operation_count,
        "started_at": change.now,
    }
    return change.add(build(Operation, values))


def fail_undo(change: Change, undo: Operation, error: ErrorObject) -> None:
    """For one that could not report its own failure."""
    undo = change.edit(undo)
    if undo.status != "STARTED":
        undo.status = "STARTED"
        history.record(change, undo)
    undo.status, undo.error, undo.ended_at, undo.due_at = "FAILED", payloads.bounded_error(error), change.now, None
    undo.attempt += 1
    history.record(change, undo)


def close(change: Change) -> list[Operation]:
    """Finish the group, and return the undos that failed or have not run."""
    load_record(change)
    _restore(change)
    group = change.edit(open_group(change))
    left = [undo for undo in undo_record.current_undos(change.all()) if undo.status != "SUCCEEDED"]
    message = f"Undos that failed or did not run: {len(left):,}."
    group.status, group.ended_at, group.due_at = "FAILED" if left else "SUCCEEDED", change.now, None
    group.error = {"ErrorType": "Execution.UndoFailed", "ErrorMessage": message} if left else None
    group.set_options(then_retry=None)
    history.record(change, group)
    change.execution.failed_undos = len(left)
    return left


def note_failure(change: Change, left: list[Operation]) -> None:
    """The execution is listed under the undo that needs attention. A cancelled one keeps its own error type."""
    execution = change.execution
    own_type, own_message = execution.error_type, execution.error_message
    undo = next((row for row in left if row.status == "FAILED"), left[0])
    current_operation.note(change, undo, undo.error)
    if undo.status != "FAILED":
        execution.error_type, execution.error_message = own_type, own_message
        return
    execution.announced = False
    if own_type == CANCELLED:
        execution.error_message = f"{execution.error_type}: {execution.error_message}"[:500]
        execution.error_type = CANCELLED


def reopen(change: Change, undos: list[Operation], outcome: ErrorObject) -> None:
    """Have an ended execution's undos run again, and then end with `outcome` as before. Needs the whole record."""
    set_aside(change)
    renew_deadline(change)
    group = change.edit(change.state.operations[undos[0].parent_id])
    group.status, group.error, group.ended_at = "STARTED", outcome, None
    history.record(change, group)
    for undo in map(change.edit, undos):
        undo.status, undo.attempt, undo.error, undo.ended_at, undo.due_at = "READY", 0, None, None, None
        undo.abandoned = undo.woke = False
    change.execution.failed_undos = 0
