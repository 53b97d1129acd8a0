"""Cancelling an execution: running steps report, its children are cancelled, its undos run, and then it ends."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from uuid import UUID

from executions.database import sql
from executions.engine import after_end, descendants, ending, store
from executions.engine.checkpoints import head_start
from executions.engine.descendants import Reach
from executions.engine.signaling import chains
from executions.engine.state import Change
from executions.engine.undoing import undo, undo_record
from executions.errors import CANCELLED, Conflict, error_object
from executions.models import Execution, Operation


@dataclass
class Preview:
    """What a cancel would do to one execution. The operations' results are not loaded."""

    execution: Execution
    undone: list[Operation] = field(default_factory=list)  # steps, in the order in which their undos run
    running: list[Operation] = field(default_factory=list)  # steps that finish first, and are undone if they can be
    unknown: list[Operation] = field(default_factory=list)  # steps that may have had their effect, and are not undone
    runs_first_step: bool = False  # see `undo.may_inherit`
    children: list["Preview"] = field(default_factory=list)  # every descendant that is cancelled, parents first
    left_running: int = 0  # descendants that another caller needs, or that are out of the operator's reach


def cancel(execution_id: UUID, reason: str = "", reach: Reach = descendants.EVERYTHING) -> Execution:
    """Cancelling an execution that is already being undone only makes sure that it goes on to its end."""
    with sql.atomic():
        with store.locked(execution_id) as change:
            _require_live(change.execution)
            _begin(change, reason or "Cancelled.")
        return _cancel_children(change.execution, reach)


def _require_live(execution: Execution) -> None:
    if execution.ended:
        raise Conflict(f"Cannot cancel this execution: it has ended as {execution.status}.")


def _begin(change: Change, message: str) -> None:
    ending.cancel(change, error_object(CANCELLED, message))
    head_start.wait_out(change.execution)


def _cancel_children(root: Execution, reach: Reach) -> Execution:
    """Needs the root's lock. Children are cancelled from the top down, and those that can end do so from below."""
    reached = [root]
    for child, is_cancelled in _children(root, reach, lock=True):
        if is_cancelled:
            with store.locked(child.id) as change:
                _begin(change, undo_record.CANCELLED_WITH_CALLER)
                change.rows += reach.audit("cancel", change.execution)
            reached.append(change.execution)
    for position, execution in reversed(list(enumerate(reached))):
        if execution.undoing:
            with store.locked(execution.id) as change:
                change.edit(undo.open_group(change)).set_options(children_cancelled=True)
                ending.carry_on_undoing(change)
            reached[position] = change.execution
        after_end.on_commit(reached[position])
    return reached[0]


def _children(root: Execution, reach: Reach, *, lock: bool) -> Iterator[tuple[Execution, bool]]:
    """The live descendants, parents first, each with whether it is to be cancelled. Nothing below a spared one."""
    cancelled, pending = {root.id}, [root]
    while pending:
        for found in list(undo.live_children(pending.pop()).order_by("id")):
            child = chains.latest(found, lock=lock)  # it may continue as a new one before it is locked
            if child.ended or child.id in cancelled:
                continue
            is_cancelled = reach.covers(child.function) and not _is_needed(child, cancelled)
            yield child, is_cancelled
            if is_cancelled:
                cancelled.add(child.id)
                pending.append(child)


def _is_needed(child: Execution, cancelled: Collection[UUID]) -> bool:
    """By another caller with the same idempotency key, or by whoever started it without an invoke."""
    if child.parent_id is None:
        return True
    invokes = Operation.objects.filter(child=child, status="STARTED", abandoned=False, discarded=False)
    callers = invokes.filter(execution__ended_at=None).values_list("execution_id", flat=True) if child.keyed else ()
    return any(caller not in cancelled for caller in callers)


def cancel_children(execution: Execution) -> Execution:
    """For the scheduler, under the lock of an execution that is to be undone because it failed or timed out."""
    return _cancel_children(execution, descendants.EVERYTHING)


def preview(execution: Execution, reach: Reach = descendants.EVERYTHING) -> Preview:
    _require_live(execution)
    found = _preview(execution)
    children = {child.id: (child, is_cancelled) for child, is_cancelled in _children(execution, reach, lock=False)}
    found.children = [_preview(child) for child, is_cancelled in children.values() if is_cancelled]
    found.left_running = len(children) - len(found.children)
    return found


def _preview(execution: Execution) -> Preview:
    rows = store.outlines(execution)
    done = {undo.option("step") for undo in undo_record.current_undos(rows) if undo.finished}
    found = Preview(execution, [step for step in undo_record.steps_to_undo(rows) if step.id not in done])
    found.runs_first_step = undo.may_inherit(execution)
    for step in undo_record.of_handler(rows):
        if (step.type, step.status) == ("STEP", "STARTED") and execution.token and not step.abandoned:
            found.running.append(step)
        elif undo_record.effect_is_unknown(step):
            found.unknown.append(step)
    return found
