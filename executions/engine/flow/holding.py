"""Holding an execution back from its next invocation: until `start_at`, or until its concurrency key has a free slot.

Pure transitions. A held execution has no `ready_at`, so no claim ever looks at it. slots.py decides whose turn it
is. While an execution queues, its deadline is what it would have been had it been admitted at `queued_at`.
"""

from datetime import datetime, timedelta

from executions.engine import timers
from executions.engine.state import Change
from executions.models import WaitingFor, encryption


def delay(change: Change) -> None:
    """A new execution waits for its `start_at`."""
    execution = change.execution
    execution.waiting_for, execution.waiting_since, execution.ready_at = WaitingFor.START.value, change.now, None
    execution.due_at = execution.start_at


def end_delay(change: Change) -> None:
    """Its `start_at` has come, or an operator starts it early."""
    execution = change.execution
    assert execution.start_at is not None
    if execution.start_at > change.now:
        execution.deadline -= execution.start_at - change.now
        execution.start_at = change.now
    change.stop_waiting()
    if execution.concurrency_digest:
        queue(change, execution.start_at)
    else:
        change.wake()
    timers.reschedule(change)


def queue(change: Change, since: datetime) -> None:
    execution = change.execution
    execution.waiting_for, execution.waiting_since, execution.ready_at = WaitingFor.SLOT.value, since, None
    execution.queued_at, execution.admitted_at, execution.deadline_paused = since, None, True
    timers.reschedule(change)


def queue_again(change: Change) -> None:
    """For an ended execution that is about to run again. If its last invocation goes on, it still has its slot."""
    execution = change.execution
    if execution.start_at and execution.start_at > change.now:
        execution.start_at = None  # it was stopped before its time, and the retry runs it now
    if execution.concurrency_digest and execution.token is None:
        # It may have ended before encryption was turned on.
        execution.concurrency_digest = encryption.keyed(execution.concurrency_digest)
        queue(change, change.now)


def admit(change: Change) -> None:
    """Give it a slot, and start its deadline. Needs every open operation in the state."""
    execution = change.execution
    assert execution.queued_at is not None
    execution.admitted_at, execution.deadline_paused = max(change.now, execution.queued_at), False
    change.stop_waiting()
    change.wake()
    timers.move_deadline(change, execution.deadline + (execution.admitted_at - execution.queued_at))


def put_back(change: Change) -> None:
    """Take the slot from an execution that no worker has invoked yet. It keeps its place in the queue."""
    execution = change.execution
    assert execution.queued_at is not None
    assert execution.admitted_at is not None
    execution.deadline -= execution.admitted_at - execution.queued_at
    queue(change, execution.queued_at)


def time_lost_to_pause(change: Change) -> timedelta:
    """What a resume adds to the deadline: the time for which only the pause has kept the deadline from running."""
    execution = change.execution
    if not execution.deadline_paused or execution.held_back or execution.paused_at is None:
        return timedelta()
    return change.now - max(execution.paused_at, execution.start_at or execution.paused_at)
