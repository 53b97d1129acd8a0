"""A step with a `Limit`: each attempt takes its turn before it starts, and gives it back when it has reported."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from aws_durable_execution_sdk_python.config import StepConfig, StepSemantics
from aws_durable_execution_sdk_python.exceptions import SuspendExecution
from aws_durable_execution_sdk_python.identifier import OperationIdentifier
from aws_durable_execution_sdk_python.lambda_service import OperationType, OperationUpdate
from aws_durable_execution_sdk_python.operation.step import StepOperationExecutor
from aws_durable_execution_sdk_python.suspend import suspend_with_optional_resume_timestamp

from executions.database import clock
from executions.engine.checkpoints import head_start
from executions.engine.step_limits import declarations, queues, turns, wakes
from executions.engine.step_limits.turns import Granted, Place
from executions.formats.bounds import Bounds
from executions.handlers.limit import Limit
from executions.handlers.sdk.session import Session
from executions.handlers.sdk.state import DirectState
from executions.handlers.sdk.turn_waiters import Waiters

# A request reaches its service some time after the step's body begins, and by its end at the latest. The rate counts
# the step from its end, or from this share of the window after its beginning if that is sooner.
_MARGIN = 0.03
# The first call that a process makes is slower to arrive: it imports its client and connects.
_FIRST_MARGIN = 0.5
_SHORTEST_MARGIN, _LONGEST_MARGIN = 0.02, 2
_used_in_this_process: set[str] = set()


class _Shared:
    """What the limited steps of one invocation read only once."""

    def __init__(self) -> None:
        self.lock, self.waiters = threading.Lock(), Waiters()
        self.bounds: dict[str, Bounds] = {}
        self.places: dict[Place, int | None] | None = None
        self.left_waiting = False


_shared: WeakKeyDictionary[Session, _Shared] = WeakKeyDictionary()


def step(context: Any, func: Callable[[Any], Any], name: str | None, config: StepConfig | None, limit: Limit) -> Any:
    """The SDK's `step`, with the turn taken between finding the step's record and starting it."""
    if not isinstance(limit, Limit):
        raise TypeError(f"A step's limit must be a Limit, such as Limit('model', rate=5), not {type(limit)}.")
    config, name = config or StepConfig(), context._resolve_step_name(name, func)
    at_most_once = config.step_semantics is StepSemantics.AT_MOST_ONCE_PER_RETRY
    with context._operation_replay_aware(config.sub_type or "Step", name, operation_type=OperationType.STEP) as asked:

        def run(body: Callable[[Any], Any]) -> Any:
            return StepOperationExecutor(body, config, context.state, asked, context.logger).process()

        recorded = context.state.get_checkpoint_result(asked.operation_id, claim_end_hook=False)
        if recorded.is_pending():
            # Not left to the SDK, which may find that the backoff has ended meanwhile and start without a turn.
            suspend_with_optional_resume_timestamp("The step backs off.", recorded.get_next_attempt_timestamp())
        if recorded.is_succeeded() or recorded.is_failed() or (at_most_once and recorded.is_started()):
            return run(func)  # which does not call it
        attempt = _Attempt(context.state, asked, limit, at_most_once)
        granted = attempt.take_turn()
        try:
            attempt.sleep_until_turn(granted)
            return run(partial(attempt.run_body, granted, func))
        finally:
            attempt.give_back(granted)


def after_invocation(session: Session) -> None:
    """Nobody wakes an execution while it is being invoked, so a turn may have been called as it suspended."""
    shared, execution_id = _shared.pop(session, None), session.invocation.execution.id
    if shared and shared.left_waiting and session.call(lambda: turns.called(execution_id)):
        session.call(lambda: wakes.wake([execution_id]))


def _now() -> float:
    return clock.estimate().timestamp()


def _until(granted: Granted) -> float:
    return max(0, granted.not_before - time.monotonic())


class _Attempt:
    def __init__(self, state: DirectState, asked: OperationIdentifier, limit: Limit, at_most_once: bool) -> None:
        self._state, self._session = state, state.session
        self._asked, self._limit, self._at_most_once = asked, limit, at_most_once
        self._place = Place(asked.operation_id, queues.id_of(limit.name, limit.key))
        self._shared = _shared.setdefault(state.session, _Shared())
        self._row = state.session.mismatches.recorded(asked.operation_id)
        self._queued_at: float | None = self._row.option("queued") if self._row and self._row.is_queued else None
        self._options = state.session.options.get(asked.operation_id, {}) | {
            "limit": limit.name,
            "limit_key": limit.key or None,
        }
        self._counted_by: float | None = None  # set as its body begins, and brought forward if that ends sooner
        self._timer: threading.Timer | None = None

    def take_turn(self) -> Granted:
        """Suspends if it has to wait for more than a moment."""
        session = self._session
        if session.halting:
            session.suspend()
        session.refuse_to_wait_for_own_transaction()
        self._read_once()
        places = self._shared.places or {}
        if self._queued_at and self._place in places:
            turn_id = places.pop(self._place)
            granted = self._accept(turn_id) if turn_id else None
        else:
            granted = self._ask()
        while granted is None:
            if self._queued_at is None:
                self._record_wait()
            if (turn_id := self._wait_in_place()) is None:
                self._shared.left_waiting = True
                raise SuspendExecution("The step waits for its limit.")
            try:
                granted = self._accept(turn_id)
            finally:
                if granted is None:
                    self._shared.waiters.running.discard(self._place)
        self._shared.waiters.running.add(self._place)
        session.options[self._place.operation_id] = self._options | {"queued": None} | self._time_waited(granted)
        return granted

    def _wait_in_place(self) -> int | None:
        session, waiters = self._session, self._shared.waiters
        if not waiters.is_worth_waiting(session, in_branch="~" in session.paths[self._place.operation_id]):
            return None  # and the wait is written with the end of the invocation
        self._state._send_now()
        return waiters.wait(session, self._place)

    def sleep_until_turn(self, granted: Granted) -> None:
        """A step that has slept must check for a stop. It does so just before its turn, so as not to begin late."""
        if not self._at_most_once and (early := _until(granted) - head_start.SECONDS / 2) > 0:
            time.sleep(early)
            if self._session.must_ask_before(self._place.operation_id):
                self._state._send_now(force=True)
        time.sleep(_until(granted))

    def _read_once(self) -> None:
        session, shared, limit = self._session, self._shared, self._limit
        with shared.lock:
            if limit.name not in shared.bounds:
                function = session.invocation.execution.function
                shared.bounds[limit.name] = session.call(
                    partial(declarations.in_force, limit.name, limit.bounds, function)
                )
            if self._queued_at and shared.places is None:
                shared.places = session.call(lambda: turns.of_execution(session.invocation.execution))

    def _ask(self) -> Granted | None:
        execution, since = self._session.invocation.execution, self._queued_at
        if self._row and self._row.status == "STARTED":  # a crash cut it short, and it does not go to the back for that
            since = self._row.started_at.timestamp()
        return self._session.call(lambda: turns.ask(execution, self._place, self._limit.name, since))

    def _accept(self, turn_id: int) -> Granted | None:
        return self._session.call(lambda: turns.accept(self._session.invocation.execution, turn_id)) or self._ask()

    def _record_wait(self) -> None:
        """A START with the option `queued`, which the engine records as a step that is ready for its next attempt."""
        self._queued_at = _now()
        self._session.options[self._place.operation_id] = self._options | {"queued": self._queued_at}
        sent = OperationUpdate.create_step_start(self._asked)
        self._session.admit(update := self._session.read(sent), self._at_most_once)
        update.awaits_reply = False
        self._state.queue(update, sent)

    def _time_waited(self, granted: Granted) -> dict[str, float]:
        if self._queued_at is None:
            return {}
        before = (self._row.option("waited") if self._row else None) or 0
        return {"waited": round(before + _now() + _until(granted) - self._queued_at, 3)}

    def run_body(self, granted: Granted, func: Callable[[Any], Any], step_context: Any) -> Any:
        per = self._shared.bounds[self._limit.name].per
        share = _MARGIN if self._limit.name in _used_in_this_process else _FIRST_MARGIN
        margin = max(_SHORTEST_MARGIN, min(per * share, _LONGEST_MARGIN))
        # A body that ends soon says when it began as it gives its turn back. A slow one must not hold the window shut.
        self._timer = threading.Timer(max(margin, min(per / 4, _LONGEST_MARGIN)), self._note_begun, [granted])
        self._timer.start()
        self._counted_by = time.monotonic() + margin
        try:
            return func(step_context)
        finally:
            self._counted_by = min(self._counted_by, time.monotonic())

    def _note_begun(self, granted: Granted) -> None:
        if counted_by := self._counted_by:
            self._session.call(lambda: turns.note_begun(granted.turn_id, counted_by))

    def give_back(self, granted: Granted) -> None:
        name, counted_at = self._limit.name, self._counted_by
        if self._timer:
            self._timer.cancel()
            _used_in_this_process.add(name)
        if counted_at and self._shared.bounds[name].concurrency is None:
            self._session.call(lambda: turns.finish(granted.turn_id, counted_at))  # only time makes room
        else:
            self._session.call(lambda: turns.hand_on(granted.turn_id, counted_at, self._place.queue, name))
        self._shared.waiters.note_finished(self._place)
