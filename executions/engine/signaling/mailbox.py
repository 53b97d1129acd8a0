"""An execution's mailbox: matching its signals with its waits.

A wait is a callback operation with no callback id, which only this module answers: in the write that starts the wait,
or in the one that adds the signal. Each write is conditional on the execution's revision, so a signal is taken once.
"""

import json
from collections.abc import Collection

from executions.database.rows import build, clone
from executions.engine import batches, history, paths, store, timers
from executions.engine.state import Change
from executions.models import Operation
from executions.models.signal import IN_MAILBOX, Signal

_OUTLINE = [field.attname for field in Signal._meta.concrete_fields if field.name != "data"]
_CHILDREN = "t.parent_id = %s AND NOT t.discarded"


def start_wait(change: Change, wait: Operation) -> None:
    """The handler gets the answer in its checkpoint's reply, so there is nobody to wake."""
    signal = _oldest(change, wait) if wait.open and not change.execution.ended else None
    if signal or wait.option("only_looks"):
        wait.result = _take(change, wait, signal) if signal else None
        wait.status, wait.ended_at, wait.due_at = "SUCCEEDED", change.now, None
        history.record(change, wait, late=change.execution.ended)


def hand_over(change: Change, signal: Signal) -> bool:
    """Give a new signal to the oldest wait for its name, if there is one. Needs the open callback operations."""
    for wait in _waits(change):
        if signal.name in wait.option("signals"):
            timers.complete(change, wait, "SUCCEEDED", _take(change, wait, signal))
            return True
    return False


def after_retry(change: Change) -> None:
    """Put back the signals of the waits that a retry has discarded. Needs every open operation in the state."""
    discarded = {row.id for row in change.operations.values() if row.discarded and row.is_signal_wait}
    if discarded:
        _put_back(change, discarded)
    _offer(change)


def after_abandoning(change: Change, branches: dict[str, str]) -> None:
    """A branch that lost a race with a signal in hand, and had recorded nothing since, has made no use of it.

    `branches` gives their paths by id. One may have finished a moment too late for its result to count.
    """
    last = change.last_in_branches(branches.values())
    for branch_id, path in branches.items():
        if path not in last and (branch := change.get(branch_id)) and branch.finished:
            # It finished in an earlier invocation, so this one has not read its operations.
            for row in store.operations(change.execution, _CHILDREN, branch_id)[-1:]:
                last[path] = row
    unused = {path: row for path, row in last.items() if holds_a_signal(row)}
    if not unused:
        return
    _put_back(change, {wait.id for wait in unused.values()}, [wait.option("took") for wait in unused.values()])
    for path, wait in unused.items():
        change.edit(wait).set_options(took=None)
        # Whatever has the signal in its result is unfinished again, or a retry would get the signal a second time.
        holder: Operation | None = wait
        while holder and paths.within(holder.path, path):
            row = change.edit(holder)
            row.status, row.result, row.error, row.ended_at = "STARTED", None, None, None
            row.abandoned, row.woke, row.replay_children = True, False, False
            if row.is_batch:
                batches.forget(change, row)
            holder = change.get(row.parent_id)
    _offer(change)


def holds_a_signal(operation: Operation) -> bool:
    return operation.is_signal_wait and operation.option("took") is not None


def _put_back(change: Change, wait_ids: Collection[str], numbers: Collection[int] = ()) -> None:
    rows = Signal.objects.filter(execution_id=change.execution.id).exclude(taken_by="")
    stored = (rows.filter(number__in=numbers) if numbers else rows).values(*_OUTLINE)
    for signal in ({row["number"]: build(Signal, row) for row in stored} | change.signals).values():
        if signal.taken_by in wait_ids:
            if not signal.data_event:
                signal.data = _data(signal)
            signal.taken_by, signal.taken_at = "", None
            change.signals[signal.number] = signal


def _offer(change: Change) -> None:
    for wait in _waits(change):
        if signal := _oldest(change, wait):
            timers.complete(change, wait, "SUCCEEDED", _take(change, wait, signal))
        elif wait.option("only_looks"):
            timers.complete(change, wait, "SUCCEEDED")


def _waits(change: Change) -> list[Operation]:
    """Oldest first. One whose time is up takes nothing, even if the scheduler has yet to come round to it."""
    waits = (row for row in change.open() if row.is_signal_wait and (row.due_at is None or row.due_at > change.now))
    return sorted(waits, key=lambda row: row.sequence)


def _oldest(change: Change, wait: Operation) -> Signal | None:
    """Without its data. What this change has taken or put back counts, although it is not written yet."""
    names = wait.option("signals")
    taken = [number for number, signal in change.signals.items() if signal.taken_at]
    found = [signal for signal in change.signals.values() if signal.taken_at is None and signal.name in names]
    stored = Signal.objects.filter(IN_MAILBOX, execution_id=change.execution.id, name__in=names)
    found += [build(Signal, row) for row in stored.exclude(number__in=taken).order_by("number").values(*_OUTLINE)[:1]]
    return min(found, key=lambda signal: signal.number, default=None)


def _data(signal: Signal) -> str | None:
    if signal.data is not None or not signal.size:
        return signal.data
    return Signal.objects.values_list("data", flat=True).get(execution_id=signal.execution_id, number=signal.number)


def _take(change: Change, wait: Operation, signal: Signal) -> str:
    """Returns the wait's result, in which the data stays the text that was sent. SignalDataField reads it back."""
    data = _data(signal)
    signal = change.signals[signal.number] = clone(signal)
    signal.data, signal.taken_by, signal.taken_at = data, wait.id, change.now
    change.edit(wait).set_options(took=signal.number)
    return f'{{"name": {json.dumps(signal.name)}, "data": {data or "null"}, "id": {json.dumps(signal.signal_id)}}}'
