"""The steps of one invocation that wait for a limit in place, because suspending would cost more.

That is so while another branch runs a step, and for a moment when a replay would be long.
"""

import threading
import time
from concurrent.futures import Future
from functools import partial

from executions.database import clock
from executions.engine.step_limits import queues, turns
from executions.engine.step_limits.turns import Place
from executions.handlers.sdk.session import Session

_SHORTEST_POLL, _LONGEST_POLL = 0.025, 0.25
# Long enough for a sibling's START to have been written.
_SHORTEST_STAY, _LONGEST_STAY = 0.03, 2
# Somewhat more than a replay spends on each.
_STAY_FOR_A_BRANCH, _STAY_FOR_AN_OPERATION = 0.004, 0.0001
# From here a replay may take longer than the notice that a turn gives, so the first in line stays for the longest.
_COSTLY_STAY = 0.05
# A step that begins after a wait in place must still have most of the invocation's timeout.
_SHARE_OF_TIMEOUT = 0.25


class Waiters:
    """One thread polls for them all. It keeps no reference to the session once they have left."""

    def __init__(self) -> None:
        self.running: set[Place] = set()  # limited steps that have their turn, or are taking it up
        self._waiting: dict[Place, Future[int | None]] = {}
        self._lock, self._step_finished = threading.Lock(), threading.Event()
        self._polling = False
        self._active_at = time.monotonic()

    def is_worth_waiting(self, session: Session, *, in_branch: bool) -> bool:
        return in_branch or self._stay(session, unwritten=1) > _SHORTEST_STAY  # a replay would meet this step too

    def wait(self, session: Session, place: Place) -> int | None:
        """The id of the step's turn once that is called, or None if the step should suspend."""
        answer: Future[int | None] = Future()
        with self._lock:
            self._waiting[place] = answer
            self._active_at = time.monotonic()
            if not self._polling:
                self._polling = True
                threading.Thread(target=self._poll, args=[session], name="durable-turns", daemon=True).start()
        return answer.result()

    def note_finished(self, place: Place) -> None:
        self._active_at = time.monotonic()
        self._step_finished.set()  # first, so that the poll sees either this or a step that is running
        self.running.discard(place)

    def _poll(self, session: Session) -> None:
        try:
            while self._hand_out(session):
                pass
        finally:
            with self._lock:
                for answer in self._waiting.values():
                    answer.set_result(None)
                self._waiting, self._polling = {}, False

    def _hand_out(self, session: Session) -> bool:
        """False when the others should stop waiting."""
        self._step_finished.wait(min(_SHORTEST_POLL + (time.monotonic() - self._active_at) / 20, _LONGEST_POLL))
        self._step_finished.clear()
        if self._waiting:
            for place, turn_id in session.call(lambda: turns.called(session.invocation.execution.id)).items():
                with self._lock:
                    if answer := self._waiting.pop(place, None):
                        self._active_at = time.monotonic()
                        self.running.add(place)  # now, or the others might leave before its thread has woken
                        answer.set_result(turn_id)
        return self._is_worth_staying(session)

    def _is_worth_staying(self, session: Session) -> bool:
        execution = session.invocation.execution
        spent = (clock.estimate() - (execution.invoked_at or clock.estimate())).total_seconds()
        if session.halting or execution.token is None or spent > execution.timeout * _SHARE_OF_TIMEOUT:
            return False
        idle, stay = time.monotonic() - self._active_at, self._stay(session)
        if self.running or self._step_finished.is_set() or idle < stay:
            return True
        if stay >= _COSTLY_STAY and idle < _LONGEST_STAY and self._is_next(session, within=_LONGEST_STAY - idle):
            return True
        operations = list(session.invocation.state.operations.values())
        return any(row.status == "STARTED" and row.type == "STEP" and row.open for row in operations)

    def _is_next(self, session: Session, within: float) -> bool:
        longest_waiting, execution_id = list(self._waiting)[:1], session.invocation.execution.id
        return any(session.call(partial(turns.is_next, execution_id, place.queue, within)) for place in longest_waiting)

    def _stay(self, session: Session, unwritten: int = 0) -> float:
        """How long to go on waiting when nothing happens."""
        operations = len(session.invocation.state.operations) + unwritten
        replay = len(self._waiting) * _STAY_FOR_A_BRANCH + operations * _STAY_FOR_AN_OPERATION
        return max(_SHORTEST_STAY, min(replay, _LONGEST_STAY) if queues.lead_seconds else 0)
