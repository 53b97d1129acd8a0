"""Resuming a @durable_function's branch as soon as its callback, signal or invoke completes.

The SDK's coordinator, which runs a map or parallel, resumes a suspended branch only for a timer. So while other
branches run, we hold back the event that says "suspended". When the branch's operation completes, we deliver it as a
timer that is due now. When no branch is running, and it is not worth waiting in place, we deliver it as it was, and the
invocation suspends as usual.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from aws_durable_execution_sdk_python.concurrency.models import BranchEvent, BranchEventKind
from aws_durable_execution_sdk_python.exceptions import SuspendExecution, TimedSuspendExecution

from executions.database import clock
from executions.handlers.sdk import races
from executions.handlers.sdk.session import Session, current_context_id
from executions.models import Operation

# A sibling's checkpoint brings updates with it. During a long step, one row is read this often.
POLL_SECONDS = 0.2
_SUSPENDED = (BranchEventKind.SUSPENDED, BranchEventKind.SUSPENDED_UNTIL)


class _Thread(threading.local):
    awaited: set[str] | None = None  # the callbacks and invokes that the branch on this thread has suspended for


_thread = _Thread()


def note_suspension(session: Session, operation_id: str, suspension: SuspendExecution) -> None:
    row = session.mismatches.recorded(operation_id)
    if (row is None or row.type == "STEP") and not isinstance(suspension, TimedSuspendExecution):
        session.stay.give_up()  # a step that has stopped waiting for its limit gets its turn in the next invocation
    if _thread.awaited is None or row is None:
        return
    if row.type in ("CALLBACK", "CHAINED_INVOKE"):
        _thread.awaited.add(operation_id)
    elif row.type == "WAIT" and row.open and row.due_at and isinstance(suspension, TimedSuspendExecution):
        # The SDK would count the whole wait again from each replay.
        suspension.scheduled_timestamp = time.time() + max(0.02, (row.due_at - clock.estimate()).total_seconds())


class WaitingBranches:
    """Stands between one coordinator and its branches. Only `_run` and `notice` are called on other threads."""

    def __init__(self, session: Session, pool: ThreadPoolExecutor, fetch_updates: Callable[[], None]) -> None:
        self._session, self._fetch_updates = session, fetch_updates
        self._submit, pool.submit = pool.submit, self._submit_branch  # type: ignore[method-assign]
        self._events: queue.Queue[Any] | None = None
        self._running = 0
        self._awaited: dict[int, set[str]] = {}  # by the branch's index
        self._held: dict[int, BranchEvent[Any]] = {}
        self._timed: dict[int, float] = {}  # of those held, the ones that also wait for a time
        self._waiters: dict[str, list[int]] = {}  # by operation id
        self._ready: deque[BranchEvent[Any]] = deque()

    def _submit_branch(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        events, branch = arguments[-2:]
        if self._events is None:
            self._events, events.get, events.get_nowait = events, self._next_event, self._next_late_event
        self._running += 1
        self._session.stay.replays += branch.index in self._awaited
        self._awaited[branch.index] = set()
        return self._submit(self._run, self._awaited[branch.index], function, *arguments)

    def _run(self, awaited: set[str], function: Callable[..., Any], *arguments: Any) -> None:
        _thread.awaited = awaited
        function(*arguments)

    def notice(self, changed: Iterable[Operation]) -> None:
        """These have come in a checkpoint's reply."""
        finished = [row.id for row in changed if row.id in self._waiters and row.finished]
        if finished and self._events:
            self._events.put(finished)

    def _next_event(self, block: bool = True, timeout: float | None = None) -> BranchEvent[Any]:
        deadline = time.time() + (float("inf") if timeout is None else timeout) if block else 0
        while not self._ready:
            try:
                event = self._get_while_holding(deadline) if block and self._held else self._get(deadline)
            except queue.Empty:
                if time.time() >= deadline:
                    raise
                self._fetch_updates()
            else:
                self._receive(event)
            for index in [index for index, moment in self._timed.items() if moment <= time.time()]:
                self._ready.append(self._release(index))
        return self._ready.popleft()

    def _get(self, until: float) -> BranchEvent[Any] | list[str]:
        assert self._events
        return queue.Queue.get(self._events, timeout=None if until == float("inf") else max(0, until - time.time()))

    def _get_while_holding(self, until: float) -> BranchEvent[Any] | list[str]:
        assert self._events
        stay = self._session.stay
        with stay.sleeping(partial(self._events.put, [])):
            seconds = stay.attend()
            if seconds is None and not self._running and self._events.empty():
                self._release_all()
                return []
            return self._get(min(until, time.time() + (seconds or POLL_SECONDS), *self._timed.values()))

    def _next_late_event(self) -> BranchEvent[Any]:
        """Once the outcome is decided, the coordinator adds the branches that have finished since.

        A handler that asked for one winner would read one signal and lose the others, so those branches stay losers.
        """
        session, batch_id = self._session, current_context_id.get() or ""
        while True:
            event, state = self._next_event(block=False), session.invocation.state
            is_winner = event.kind is BranchEventKind.COMPLETED
            if not (is_winner and races.ends_with_a_signal(state, batch_id, session.paths[batch_id], event.index)):
                return event

    def _receive(self, event: BranchEvent[Any] | list[str]) -> None:
        if isinstance(event, list):
            self._resume(event)
            return
        self._running -= 1
        awaited = self._awaited[event.index]
        if event.kind not in _SUSPENDED or not awaited:
            self._ready.append(event)
            return
        self._held[event.index] = event
        if event.resume_at is not None:
            self._timed[event.index] = event.resume_at
        for operation_id in awaited:
            self._waiters.setdefault(operation_id, []).append(event.index)
        self._session.listeners.add(self.notice)
        # It may have completed between the branch's look and now.
        rows = self._session.invocation.state.operations
        self._resume([operation_id for operation_id in awaited if rows[operation_id].finished])

    def _resume(self, finished: list[str]) -> None:
        if not finished or self._session.halting:
            return
        now = time.time()
        for operation_id in finished:
            for index in self._waiters.pop(operation_id, ()):
                if index in self._held and operation_id in self._awaited[index]:
                    self._release(index)
                    self._ready.append(BranchEvent.suspended_until(index, now))

    def _release_all(self) -> None:
        """The coordinator will suspend. If it is itself in a branch, that branch now waits for all of these."""
        for index in list(self._held):
            if _thread.awaited is not None:
                _thread.awaited |= self._awaited[index]
            self._ready.append(self._release(index))

    def _release(self, index: int) -> BranchEvent[Any]:
        event = self._held.pop(index)
        self._timed.pop(index, None)
        if not self._held:
            self._session.listeners.discard(self.notice)
        return event
