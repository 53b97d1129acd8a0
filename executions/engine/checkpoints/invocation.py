"""One invocation's writes, fenced by its token."""

import threading
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from executions import limits
from executions.database import clock, sql
from executions.database.rows import clone
from executions.engine import after_end, children, current_operation, ending, store, writer
from executions.engine.checkpoints import catching_up, checkpoint
from executions.engine.checkpoints.updates import Update
from executions.engine.ending import Outcome
from executions.engine.signaling import continuation
from executions.engine.state import Change, State
from executions.engine.undoing import undo
from executions.errors import NotFound, StaleToken
from executions.models import Execution, LogLine, Operation, Status


@dataclass
class Report:
    """What a handler sends in one checkpoint. The updates have passed `updates.check`."""

    updates: list[Update] = field(default_factory=list)
    logs: list[LogLine] = field(default_factory=list)
    awaited: dict[str, int] = field(default_factory=dict)
    waiting: bool = False  # the invocation has nothing to do but wait, in place


class Invocation:
    """Keeps the execution's state in memory, so that a checkpoint only has to write.

    If anyone else has written meanwhile, it takes the lock, reads what changed and decides again. After a database
    error any call may be repeated: one that had in fact committed is not applied twice.
    """

    dry = False
    next_input: str | None = None  # from continue_as_new: if the execution succeeds, its successor starts with this

    def __init__(self, claimed: Execution) -> None:
        self.token = claimed.token
        rows = undo.replayed(claimed) if claimed.undoing else store.operations(claimed, store.REPLAYED)
        self.state = State(claimed, rows)
        self.state.quiet_since = claimed.invoked_at
        self._checkpoints = claimed.checkpoints
        self._in_doubt = False
        self._changed: dict[str, Operation] = {}
        self.earlier_progress_revision = claimed.progress_revision
        self._new_progress: str | None = None
        self._progress_in_flight: str | None = None
        self._progress_lock = threading.Lock()

    @property
    def execution(self) -> Execution:
        return self.state.execution

    def checkpoint(self, report: Report) -> list[Operation]:
        """Returns the operations that have changed since the last call."""
        has_news = report.updates or report.logs or report.awaited or report.waiting or self._new_progress is not None
        if has_news or self._in_doubt or not self._catch_up():
            self._write(report)
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def set_progress(self, text: str) -> bool:
        """It is written with the next checkpoint. False if an earlier value was already waiting for that."""
        with self._progress_lock:
            earlier, self._new_progress = self._new_progress, text
        return earlier is None

    def finish(self, outcome: Outcome, report: Report) -> None:
        def end(change: Change) -> None:
            # A successor would escape the pause, so the handler is left to continue when it is resumed.
            held = self.next_input is not None and change.execution.paused_at and outcome.status == "SUCCEEDED"
            ending.end_invocation(change, Outcome("INTERRUPTED") if held else outcome)

        self._write(report, end)
        after_end.on_commit(self.execution)

    def _write(self, report: Report, then: Callable[[Change], None] | None = None) -> None:
        progress = self._take_progress()

        def decide(start_child: checkpoint.StartChild = children.start_child) -> Change:
            change = Change(self.state, clock.now())
            if progress is not None and not change.execution.outlived:
                change.execution.progress, change.execution.progress_revision = progress, change.execution.revision
            checkpoint.apply(change, report.updates, start_child)
            if report.awaited:
                checkpoint.note_awaited(change, report.awaited)
            current_operation.note_waiting_in_place(change, report.waiting, report.updates)
            if report.logs:
                _store_logs(change, report.logs)
            if then:
                then(change)
            return change

        if self.execution.token != self.token:
            raise StaleToken
        needs_lock = self._in_doubt or self.next_input is not None
        self._in_doubt = True
        try:
            written = not needs_lock and writer.write(change := decide(children.start_child_unlocked))
        except children.NeedsLock:
            written = False
        if written:
            self._absorb(change.execution, change.operations.values())
        else:
            self._write_locked(decide)
        self._in_doubt = False
        self._checkpoints += 1

    def _take_progress(self) -> str | None:
        """A write that is repeated after a database error carries the same value, unless there is a newer one."""
        with self._progress_lock:
            if self._new_progress is not None or not self._in_doubt:
                self._progress_in_flight, self._new_progress = self._new_progress, None
        return self._progress_in_flight

    def _catch_up(self) -> bool:
        """Read what others have written, without a lock. False if something is due, which takes a write."""
        execution = self._read(lock=False)
        return execution.ended or not execution.is_due(clock.now())

    def _read(self, *, lock: bool) -> Execution:
        try:
            execution = store.execution(self.execution.id, lock=lock)
        except NotFound:
            raise StaleToken from None
        if execution.token != self.token:
            raise StaleToken
        if execution.revision != self.execution.revision:
            self._absorb(execution, catching_up.changed_operations(self.state, execution))
        return execution

    def _write_locked(self, decide: Callable[[], Change]) -> None:
        with sql.atomic():
            if self._read(lock=True).checkpoints > self._checkpoints:
                return
            store.write_locked(change := decide())
            written = change.execution
            if self.next_input is not None and written.status == Status.SUCCEEDED:
                written = continuation.start_successor(change, self.next_input)
        self._absorb(written, change.operations.values())

    def _absorb(self, execution: Execution, operations: Collection[Operation]) -> None:
        self.state.absorb(execution, operations)
        self.state.quiet_since = clock.estimate()
        for operation in operations:
            self._changed[operation.id] = operation


class DryInvocation(Invocation):
    """For a replay that may neither begin nor record anything. It does not touch the database."""

    dry = True

    def __init__(self, execution: Execution, operations: Iterable[Operation]) -> None:
        self.state = State(clone(execution), operations)
        self.execution.outlived = True

    def checkpoint(self, report: Report) -> list[Operation]:
        return []

    def _write(self, report: Report, then: Callable[[Change], None] | None = None) -> None:
        pass


def _store_logs(change: Change, lines: list[LogLine]) -> None:
    """At the limit, one more line says that the rest are dropped."""
    execution = change.execution
    if execution.log_lines > limits.LOG_LINES:
        return
    if execution.log_lines + len(lines) > limits.LOG_LINES:
        # The counter runs ahead, because a line that replay repeats is counted again but stored once.
        stored = LogLine.objects.filter(execution_id=execution.id)
        repeats = set(stored.filter(replay_key__isnull=False).values_list("replay_key", flat=True))
        execution.log_lines, lines = stored.count(), [line for line in lines if line.replay_key not in repeats]
    room = max(0, limits.LOG_LINES - execution.log_lines)
    if len(lines) > room:
        notice = f"The log is cut here: an execution stores at most {limits.LOG_LINES:,} lines."
        lines = [*lines[:room], LogLine(execution_id=execution.id, at=lines[room].at, level="WARNING", message=notice)]
    execution.log_lines += len(lines)
    change.rows += lines


def close(claimed: Execution, outcome: Outcome) -> None:
    """End an invocation from outside: it crashed, or its handler is remote. Does nothing if it already has."""
    try:
        with store.locked(claimed.id, f"{store.OPEN} OR t.revision > %s", claimed.claim_revision) as change:
            if change.execution.token != claimed.token:
                raise StaleToken
            ending.end_invocation(change, outcome)
    except (NotFound, StaleToken):
        return
    after_end.on_commit(change.execution)
