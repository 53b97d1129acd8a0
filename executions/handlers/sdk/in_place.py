"""Waiting in place: a @durable_function that has become costly to replay keeps its invocation through a short wait.

Suspending at every wait of a loop would replay the whole loop each time. How long it stays grows with the cost of a
replay, so a wait that it does suspend for is long compared with that replay, and a loop takes linear time either way.

To stop waiting is always safe: the suspension that was caught goes on its way, as if it had never been held up.
"""

import functools
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from aws_durable_execution_sdk_python.exceptions import SuspendExecution, TimedSuspendExecution

from executions.database import clock
from executions.engine.flow import crowding
from executions.handlers import listening, step_connections, step_scope
from executions.models import Operation

if TYPE_CHECKING:
    from executions.handlers.sdk.session import Session
    from executions.handlers.sdk.state import DirectState

# An execution that has been replayed this often, and has this many operations, is likely to be in a loop.
REPLAYS, OPERATIONS = 2, 10
# How long it goes on waiting when nothing happens.
SECONDS_PER_OPERATION, LONGEST_SECONDS = 0.01, 2
# The code after a wait would have had a new invocation's whole timeout, and must still have nearly all of it.
SHARE_OF_TIMEOUT = 0.1
# From here the execution's row says what it waits for. That takes a write, which a fast loop is spared.
SHOWN_AFTER_SECONDS = 0.1
_CROWDED_AFTER_SECONDS = 0.02
_LOOK_SECONDS = 0.25  # nothing announces that the sandbox has been asked to drain
# Further branches give up their threads and are replayed by themselves, unless they are long.
_MOST_THREADS = 100
# A replay leaves behind the results inside finished contexts, which an invocation that stays would go on collecting.
MOST_NESTED_CHARS = 32_000_000

Wake = Callable[[], None]


def waiting(process: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wraps the `process` method of the SDK's executors, which looks at an operation's record and acts on it."""

    @functools.wraps(process)
    def process_until_done(executor: Any) -> Any:
        while True:
            try:
                return process(executor)
            except SuspendExecution as suspension:
                session = getattr(executor.state, "session", None)
                if not (session and session.stay.wait_for(executor.operation_identifier.operation_id, suspension)):
                    raise

    return process_until_done


class Stay:
    """One invocation's waiting in place. Any of its threads may wait, and whichever is awake reads for them all."""

    def __init__(self, session: "Session") -> None:
        self._session, self._invocation = weakref.proxy(session), session.invocation
        self.state: DirectState | None = None
        self.replays = session.invocation.execution.invocations - 1  # of the handler, or of a branch of it
        self._lock, self._reading = threading.Lock(), threading.Lock()
        self._listening = self._over = False
        self._sleepers: dict[Wake, str | None] = {}  # each with the operation that it waits for, if it is one
        self._nudged = self._read = 0  # revisions: the latest that was announced, and the latest that was asked for
        self._active_at = self._shown_at = self._crowding_checked_at = 0.0
        self._wants_showing = False
        self._nested_chars = 0
        self._limit: int | None = None

    # ---- waiting

    def wait_for(self, operation_id: str, suspension: SuspendExecution) -> bool:
        """True once the operation can go on. False if the suspension should take its course."""
        row, state = self._session.mismatches.recorded(operation_id), self.state
        if not (state and row and self._may_wait_for(row, suspension) and self._begin()):
            return False
        rows, woken = self._invocation.state.operations, threading.Event()
        with self.sleeping(woken.set, operation_id):
            while (row := rows[operation_id]).open and row.status != "READY":
                due_in = (row.due_at - clock.estimate()).total_seconds() if row.due_at else float("inf")
                if due_in <= 0:
                    state.flush(force=True)  # a checkpoint fires the timers that are due
                if (seconds := self.attend(due_in if row.type in ("WAIT", "STEP") else 0)) is None:
                    return False
                woken.wait(min(seconds, due_in if due_in > 0 else _CROWDED_AFTER_SECONDS))
                woken.clear()
        state.flush()  # which waits for the thread that has the news to pass it on to the SDK
        known = state.get_checkpoint_result(operation_id, claim_end_hook=False)
        return not row.abandoned and not self._session.halting and (known.is_terminal() or known.is_ready())

    def _may_wait_for(self, row: Operation, suspension: SuspendExecution) -> bool:
        if step_scope.current.get() or step_connections.in_transaction():
            return False
        if row.type == "STEP" and not isinstance(suspension, TimedSuspendExecution):
            return False  # only the pause between a condition's checks is waited for
        positions = row.path.rpartition("~")[2].split("/")[1:]
        return len(self._sleepers) < _MOST_THREADS or any(
            int(each) > OPERATIONS for each in positions if each.isdigit()
        )

    @contextmanager
    def sleeping(self, wake: Wake, operation_id: str | None = None) -> Iterator[None]:
        """Around `attend` and the sleep that follows it, which `wake` must cut short."""
        self._sleepers[wake] = operation_id
        try:
            yield
        finally:
            del self._sleepers[wake]
            self._wake_a_reader()

    def attend(self, needed_seconds: float = 0) -> float | None:
        """Read or write what there is to. Returns how long to sleep before asking again, or None to stop waiting."""
        if not self._begin():
            return None
        while self._has_work() and self._reading.acquire(blocking=False):
            try:
                self._work()
            finally:
                self._reading.release()
        session, now = self._session, time.monotonic()
        patience = min(len(session.invocation.state.operations) * SECONDS_PER_OPERATION, LONGEST_SECONDS)
        left = min(self._active_at + patience - now, self._seconds_allowed())
        if self._over or session.halting or left <= max(0, needed_seconds):
            return None
        chores = (moment - now for moment in (self._time_to_show(), self._time_to_check_crowding()) if moment > now)
        return min(left, _LOOK_SECONDS, *chores)

    def _begin(self) -> bool:
        session = self._session
        if self._over or not session.is_durable_function or session.interrupted or session.halting:
            return False
        if self._listening:
            return True
        if self.replays < REPLAYS or len(session.invocation.state.operations) < OPERATIONS:
            return False
        with self._lock:
            if not self._listening and not self._over:
                execution, self._active_at = session.invocation.execution, time.monotonic()
                if self._seconds_allowed() > 0 and listening.listen(execution, self._on_nudge):
                    self._limit = session.call(lambda: crowding.lowest_limit(execution.function))
                    # Something may have been written before the worker knew that this invocation listens.
                    self._nudged, self._listening = max(self._nudged, execution.revision + 1), True
                else:
                    self._over = True
        return self._listening

    def _seconds_allowed(self) -> float:
        execution, now = self._invocation.execution, clock.estimate()
        return execution.timeout * SHARE_OF_TIMEOUT - (now - (execution.invoked_at or now)).total_seconds()

    # ---- what one waiting thread does for all

    def _has_work(self) -> bool:
        due = min(self._time_to_show(), self._time_to_check_crowding())
        return not self._over and (self._is_behind() or due <= time.monotonic())

    def _is_behind(self) -> bool:
        return self._nudged > max(self._read, self._invocation.execution.revision)

    def _time_to_show(self) -> float:
        return self._active_at + SHOWN_AFTER_SECONDS if self._shown_at < self._active_at else float("inf")

    def _time_to_check_crowding(self) -> float:
        if self._limit is None:
            return float("inf")
        return max(self._active_at + _CROWDED_AFTER_SECONDS, self._crowding_checked_at + _LOOK_SECONDS)

    def _work(self) -> None:
        session, state, now = self._session, self.state, time.monotonic()
        if self._is_behind() and state:
            self._read = self._nudged
            state.flush(force=True)
        elif self._time_to_show() <= now and state:
            self._shown_at, self._wants_showing = now, True
            state.flush(force=True)
        elif self._time_to_check_crowding() <= now and (limit := self._limit):
            self._crowding_checked_at, function = now, session.invocation.execution.function
            if session.call(lambda: crowding.keeps_another_waiting(function, limit)):
                self.give_up()

    def take_wish_to_be_shown(self) -> bool:
        """Whether the checkpoint that is being sent should say that the invocation only waits."""
        wanted, self._wants_showing = self._wants_showing, False
        return wanted

    # ---- news

    def notice(self, changed: list[Operation], *, has_sent_updates: bool) -> None:
        """After each checkpoint."""
        if not self._listening:
            return
        settled = {row.id for row in changed if not row.open or row.status == "READY"}
        if settled or has_sent_updates:
            self._active_at = time.monotonic()
        self._nested_chars += sum(len(row.result or "") for row in changed if row.parent_id)
        if self._nested_chars > MOST_NESTED_CHARS:
            self.give_up()
        elif self._session.halting:
            self._wake_all()
        elif settled:
            for wake, operation_id in self._sleepers.copy().items():
                if operation_id in settled:
                    wake()

    def _on_nudge(self, revision: int | None) -> None:
        if revision is None:
            self.give_up()
        else:
            self._nudged = max(self._nudged, revision)
            self._wake_a_reader()

    def _wake_a_reader(self) -> None:
        for wake in list(self._sleepers)[:1]:
            if self._is_behind() and not self._over:  # once it is over nobody reads, and they would wake each other
                wake()

    def _wake_all(self) -> None:
        for wake in list(self._sleepers):
            wake()

    def give_up(self) -> None:
        """For the rest of this invocation."""
        self._over = True
        self._wake_all()

    def end(self) -> None:
        """The handler has returned, and the SDK is about to wait for the threads of branches that it left behind."""
        self.give_up()
        with self._lock:
            if self._listening:
                listening.forget(self._invocation.execution)
            self.state = None
