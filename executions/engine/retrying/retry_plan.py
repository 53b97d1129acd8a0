"""Deciding what a retry keeps, resets and runs again. Pure: the preview and the action share it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from executions.engine import paths
from executions.engine.undoing import undo_record
from executions.errors import MISMATCH, NotFound
from executions.models import Execution, Operation


@dataclass(frozen=True)
class RepeatedInvoke:
    """An invoke that had a child and is made afresh."""

    operation: Operation
    child: Execution | None  # the old one, unless it is gone or hidden
    same_child: bool  # the old child's idempotency key is in force, so the same input gives it again
    running: bool
    hidden: bool  # its function is out of the operator's reach

    @property
    def stoppable(self) -> bool:
        """It would run beside the new child, and it is this execution's own to stop."""
        is_own = self.child is not None and self.child.parent_id == self.operation.execution_id
        return is_own and self.running and not self.same_child


@dataclass
class Plan:
    """Each of the handler's operations is in exactly one of the first five lists, in order of first checkpoint.

    Their results are not loaded.
    """

    execution: Execution
    kept: list[Operation] = field(default_factory=list)  # replayed as recorded, failures the handler got past included
    again: list[Operation] = field(default_factory=list)  # start afresh, with their attempts reset
    discarded: list[Operation] = field(default_factory=list)  # forgotten; run again if the handler gets there
    reopened: list[Operation] = field(default_factory=list)  # contexts entered again
    # Carry on where they were: waits, callbacks under the id already sent, invokes, and steps that still run.
    continued: list[Operation] = field(default_factory=list)

    # Steps that would run again although they may have had their effect.
    undecided: list[Operation] = field(default_factory=list)
    undone: list[Operation] = field(default_factory=list)  # steps that were undone, and so count as not done
    # Those of `undecided` that succeeded or had a child, and run again only because they come after an undone step.
    repeated: list[Operation] = field(default_factory=list)
    undos: list[Operation] = field(default_factory=list)  # failed or never ran, and run before anything else
    only_undos: bool = False  # the handler does not run again: after the undos it ends as it did before
    never_run: dict[str, int] = field(default_factory=dict)  # items yet to begin, by reopened map or parallel
    invokes: list[RepeatedInvoke] = field(default_factory=list)
    children: list["Plan"] = field(default_factory=list, repr=False)  # failed children that are retried with it
    left_alone: int = 0  # failed descendants out of the operator's reach, without which the retry is refused

    def descendants(self) -> list["Plan"]:
        """Parents first. Use this and not recursion, since a chain of invokes is deeper than Python's stack."""
        found = list(self.children)
        for child in found:
            found += child.children
        return found

    def all_undecided(self) -> list[Operation]:
        return [step for part in (self, *self.descendants()) for step in part.undecided]

    @property
    def repeats_nothing(self) -> bool:
        """Only the handler's own code runs again, so unless that has changed a failure will come back."""
        return not (self.again or self.discarded or self.continued or self.undos)


def plan(execution: Execution, operations: list[Operation], from_operation: str | None = None) -> Plan:
    tree = _Tree(undo_record.of_handler(operations))
    undos = undo_record.current_undos(operations)
    undone = {undo.option("step") for undo in undos}
    again: set[str] = set()
    discarded: set[str] = set()
    reopened: set[str] = set()
    continued: set[str] = set()

    def reset(root: Operation) -> None:
        again.add(root.id)
        discarded.update(row.id for row in tree.descendants(root))
        reopened.update(row.id for row in tree.ancestors(root))

    if from_operation:
        if from_operation not in tree.by_id:
            raise NotFound(f"This execution has no operation {from_operation[:80]!r}.")
        origin = tree.unit(tree.by_id[from_operation])
        reset(origin)
        discarded.update(row.id for row in tree.rows if paths.after(row.path, origin.path))
    asked_for = again | discarded
    for step_id in undone:
        reset(tree.by_id[step_id])
    discarded.update(row.id for row in undo_record.after(tree.rows, [tree.by_id[step_id] for step_id in undone]))

    # After a mismatch the code was at fault and no operation was: the handler has yet to see what is recorded.
    blameless = execution.error_type == MISMATCH

    def take_up(operation: Operation) -> None:
        unit = tree.unit(operation)
        if not blameless and unit.is_wait_for_callback and tree.went_wrong(unit):
            reset(unit)
        elif not blameless and _starts_afresh(execution, operation):
            reset(operation)
        else:
            (reopened if operation.type == "CONTEXT" else continued).add(operation.id)
            reopened.update(row.id for row in tree.ancestors(operation))

    gone = again | discarded
    for operation in tree.rows:
        if operation.id not in gone and not blameless and tree.is_cause(operation):
            take_up(operation)
    # A reopened map or parallel runs the branches again that it had abandoned. Parents come before their children.
    for operation in tree.rows:
        entered = not operation.parent_id or operation.parent_id in reopened
        left_off = not operation.finished or (operation.abandoned and tree.is_dead_end(operation))
        if entered and left_off and operation.id not in gone:
            take_up(operation)

    result = Plan(execution, undos=[undo for undo in undos if undo.status != "SUCCEEDED"])
    buckets = [
        (discarded, result.discarded),
        (again, result.again),
        (reopened, result.reopened),
        (continued, result.continued),
    ]
    for operation in tree.rows:
        bucket = next((rows for ids, rows in buckets if operation.id in ids), result.kept)
        bucket.append(operation)
        runs_again = bucket is result.again or bucket is result.discarded
        if runs_again and _may_have_had_its_effect(operation) and operation.id != from_operation:
            result.undecided.append(operation)
        elif operation.id in undone:
            result.undone.append(operation)
        elif operation.id in gone and operation.id not in asked_for and _did_work(operation):
            result.repeated.append(operation)
    result.undecided += result.repeated
    result.never_run = {batch.id: count for batch in result.reopened if (count := tree.never_run(batch))}
    return result


def plan_undos(execution: Execution, operations: list[Operation], only: str | None = None) -> Plan:
    """For a retry of the undos that failed or never ran, or of one of them, and of nothing else."""
    undos = [undo for undo in undo_record.current_undos(operations) if undo.status != "SUCCEEDED"]
    wanted = [undo for undo in undos if only in (None, undo.id, undo.parent_id)]
    return Plan(execution, kept=undo_record.of_handler(operations), undos=wanted, only_undos=True)


def _did_work(operation: Operation) -> bool:
    if operation.type == "STEP":
        return operation.status == "SUCCEEDED" and operation.sub_type not in undo_record.ONLY_LOOK
    return operation.child_id is not None


def _starts_afresh(execution: Execution, operation: Operation) -> bool:
    if operation.type != "STEP":
        return operation.type == "CHAINED_INVOKE" and operation.child_id is None  # no child could be started
    invoked = execution.token is not None and not execution.kill
    still_running = invoked and operation.status == "STARTED" and operation.revision > execution.claim_revision
    return not still_running


def _may_have_had_its_effect(step: Operation) -> bool:
    return undo_record.ran_unstored(step) or (step.at_most_once and undo_record.was_interrupted(step))


class _Tree:
    def __init__(self, rows: list[Operation]) -> None:
        self.rows = rows
        self.by_id = {row.id: row for row in rows}
        self._children: dict[str, list[Operation]] = {}
        for row in rows:
            self._children.setdefault(row.parent_id, []).append(row)
        self._frontier = paths.Frontier(row.path for row in rows)

    def ancestors(self, operation: Operation) -> Iterator[Operation]:
        while parent := self.by_id.get(operation.parent_id):
            yield (operation := parent)

    def descendants(self, operation: Operation) -> Iterator[Operation]:
        for child in self._children.get(operation.id, []):
            yield child
            yield from self.descendants(child)

    def never_run(self, batch: Operation) -> int:
        """By path, because the items of a flat map have no row of their own."""
        if not batch.is_batch:
            return 0
        begun = {row.path.removeprefix(batch.path).split("/")[1] for row in self._children.get(batch.id, [])}
        return max(0, (batch.option("size") or 0) - len(begun))

    def unit(self, operation: Operation) -> Operation:
        """The parts of a wait_for_callback are reset together, so that the submitter sends out the new id."""
        parent = self.by_id.get(operation.parent_id)
        return parent if parent and parent.is_wait_for_callback else operation

    def went_wrong(self, unit: Operation) -> bool:
        return any(row.finished and row.status != "SUCCEEDED" for row in (unit, *self.descendants(unit)))

    def is_cause(self, operation: Operation) -> bool:
        return not operation.abandoned and self.is_dead_end(operation)

    def is_dead_end(self, operation: Operation) -> bool:
        """Whether it failed or is unfinished, and the handler never got past it."""
        if operation.status in ("SUCCEEDED", "CANCELLED"):
            return False
        path = operation.path
        if operation.type == "CALLBACK" and self.unit(operation) is operation:
            if (awaited_after := operation.option("awaited_after")) is None:
                return False
            path = f"{paths.branch(path)}/{awaited_after}"
        elif operation.type == "CALLBACK":
            path = self.unit(operation).path
        return self._frontier.holds(path) and not self._caught(operation)

    def _caught(self, operation: Operation) -> bool:
        """A context that succeeded has dealt with its failures, except those a map or parallel hands on as values."""
        for ancestor in self.ancestors(operation):
            if ancestor.is_batch:
                return False
            if ancestor.status == "SUCCEEDED":
                return True
        return False
