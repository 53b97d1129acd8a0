"""What a transition reads (State) and what it decides (Change). Nothing here touches the database."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.db.models import Model

from executions.database.rows import build, clone
from executions.engine import paths
from executions.errors import ErrorObject
from executions.models import Event, Execution, Operation, WaitingFor
from executions.models.signal import Signal


class State:
    """An execution and as many of its operations as the transition needs."""

    def __init__(self, execution: Execution, operations: Iterable[Operation] = ()) -> None:
        self.execution = execution
        self.operations: dict[str, Operation] = {}
        self.open_children: dict[str, set[str]] = defaultdict(set)
        self.last_in_branch: dict[str, Operation] = {}  # by the path of a map's item or a parallel's branch
        self.absorb(execution, operations)
        self.quiet_since: datetime | None = None  # if known, a time that no event is later than

    def absorb(self, execution: Execution, operations: Iterable[Operation]) -> None:
        self.execution = execution
        for operation in operations:
            self.operations[operation.id] = operation
            for branch in paths.branches_around(operation.path) if "~" in operation.path else ():
                last = self.last_in_branch.get(branch, operation)
                if operation.sequence >= last.sequence and not operation.discarded:
                    self.last_in_branch[branch] = operation
            if operation.open:
                self.open_children[operation.parent_id].add(operation.id)
            elif siblings := self.open_children.get(operation.parent_id):
                siblings.discard(operation.id)
                if not siblings:
                    del self.open_children[operation.parent_id]


class Change:
    """Rows and events to write. It edits copies, so a change that is not written leaves the state as it was."""

    premise: tuple[str, ...] = ()  # for a new execution: a condition in SQL that must hold, and its parameters

    def __init__(self, state: State, now: datetime) -> None:
        self.state = state
        self.now = now
        self.execution = clone(state.execution)
        self.execution.revision += 1
        self._latest = state.quiet_since or now
        self.operations: dict[str, Operation] = {}
        self.rows: list[Model] = []  # to insert: events, log lines, search fields, audit entries
        self.signals: dict[int, Signal] = {}  # by number: those sent, taken or put back
        self.callback_fields: dict[str, dict[str, Any]] = {}  # by operation id: a new one's form, or who answered

    def stored(self, operation_id: str) -> Operation | None:
        """The row, even if a retry has discarded it."""
        return self.operations.get(operation_id) or self.state.operations.get(operation_id)

    def get(self, operation_id: str) -> Operation | None:
        operation = self.stored(operation_id)
        return None if operation is None or operation.discarded else operation

    def all(self) -> list[Operation]:
        return [row for row in (self.state.operations | self.operations).values() if not row.discarded]

    def open(self, parent_id: str | None = None) -> list[Operation]:
        """The open operations, or those directly under one parent."""
        index = self.state.open_children
        stored = index.get(parent_id, set()) if parent_id is not None else set().union(*index.values())
        edited = [row for row in self.operations.values() if row.open and parent_id in (None, row.parent_id)]
        return edited + [self.state.operations[key] for key in stored if key not in self.operations]

    def last_in_branches(self, branches: Iterable[str]) -> dict[str, Operation]:
        """For each of these paths that has any operation under it, the one that was first recorded last."""
        edited = State(self.execution, self.operations.values()).last_in_branch
        found = {path: [*filter(None, (edited.get(path), self.state.last_in_branch.get(path)))] for path in branches}
        return {path: max(rows, key=lambda row: row.sequence) for path, rows in found.items() if rows}

    def edit(self, operation: Operation) -> Operation:
        if operation.id not in self.operations:
            return self.add(clone(operation))
        return self.operations[operation.id]

    def add(self, operation: Operation) -> Operation:
        operation.revision = self.execution.revision
        self.operations[operation.id] = operation
        return operation

    def touch_callbacks(self) -> None:
        """Rewrite the open callbacks, whose rows depend on the execution's status and deadline."""
        for operation in self.open():
            if operation.callback_id:
                self.edit(operation)

    def backdated(self, moment: datetime | None) -> datetime:
        """The nearest time to this past one that keeps the history in order."""
        return min(self.now, max(moment, self._latest)) if moment else self.now

    def record(
        self,
        kind: str,
        operation: Operation | None = None,
        *,
        payload: str | None = None,
        error: ErrorObject | None = None,
        at: datetime | None = None,
        **details: Any,
    ) -> None:
        """Append an event to the history."""
        execution = self.execution
        execution.last_event += 1
        self._latest = at or self.now
        values = {
            "execution_id": execution.id,
            "number": execution.last_event,
            "type": kind,
            "at": self._latest,
            "payload": payload,
            "error": error,
            "details": {name: value for name, value in details.items() if value is not None} or None,
        }
        if operation:
            values |= {
                "operation_id": operation.id,
                "parent_id": operation.parent_id,
                "name": operation.name,
                "sub_type": operation.sub_type,
            }
        self.rows.append(build(Event, values))

    def look_by(self, moment: datetime | None) -> None:
        """Have the scheduler look at the execution no later than this."""
        due_at = self.execution.due_at
        if moment and (due_at is None or moment < due_at):
            self.execution.due_at = moment

    def wake(self) -> None:
        """Ask for an invocation. If one is running, its end decides whether another is needed."""
        execution = self.execution
        if (execution.token is None or execution.outlived) and not execution.held_back:
            execution.ready_at = execution.ready_at or self.now
            if execution.waiting_for != WaitingFor.RECOVERY:  # whose cause lasts until the next invocation
                self.stop_waiting()

    def stop_waiting(self) -> None:
        execution = self.execution
        execution.waiting_for, execution.waiting_since, execution.outlasts_deadline = "", None, False

    def note_progress(self) -> None:
        """The handler got further, so whatever cut its earlier invocations short no longer counts against it."""
        execution = self.execution
        execution.crashes = execution.interruptions = execution.lost_workers = 0
