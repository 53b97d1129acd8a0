"""Storing each payload once: the first event that has it holds it, and other rows have that event's number.

The history is only appended to, and is deleted with the rest of its execution, so the number stays good. Nothing is
shared between executions, because either may be deleted first.
"""

from itertools import chain, islice

from django.db.models import Model

from executions.database.rows import build
from executions.engine.state import Change
from executions.models import Event, Operation, encryption
from executions.models.signal import Signal

# A payload this short takes about as much room as a reference, and is quicker to read where it is.
_SHORT_CHARS = 32
# A context or an execution often returns what one of its last operations did, and an invoke passes it on.
_LATEST_OPERATIONS = 8


def rows_to_store(change: Change) -> list[Model]:
    """The change's operations, new rows and signals. The change's own keep their payloads."""
    held: dict[str, int] = {}  # the number of the event that holds each payload
    rows = [_event(change, row, held) if isinstance(row, Event) else row for row in change.rows]
    operations = [_operation(change, row, held) for row in change.operations.values()]
    return [*operations, *rows, *(_signal(change, row) for row in change.signals.values())]


def _event(change: Change, event: Event, held: dict[str, int]) -> Model:
    text = event.payload
    if text is None or _is_short(len(text)) or event.execution_id != change.execution.id:
        return event
    if text not in held:
        held[text] = _earlier_holder(change, event) or event.number
    if held[text] == event.number:
        return event
    return build(Event, vars(event) | {"payload": None, "payload_event": held[text]})


def _earlier_holder(change: Change, event: Event) -> int | None:
    known = change.state.operations
    for row in chain([known.get(event.operation_id)], islice(reversed(known.values()), _LATEST_OPERATIONS)):
        if row and row.result_event and row.result == event.payload:
            return row.result_event
    return None


def _operation(change: Change, operation: Operation, held: dict[str, int]) -> Model:
    text = operation.result
    if text is None or _is_short(len(text)):
        operation.result_event = None
        return operation
    # A result that is in no event yet, such as one that came after a stop, stays in the operation until it is.
    before = change.state.operations.get(operation.id)
    operation.result_event = held.get(text) or (before.result_event if before and before.result == text else None)
    return build(Operation, vars(operation) | {"result": None}) if operation.result_event else operation


def _signal(change: Change, signal: Signal) -> Model:
    wait = change.operations.get(signal.taken_by)
    taken_in = wait.result_event if wait and signal.size and not _is_short(signal.size) else None
    number = taken_in or signal.data_event
    return build(Signal, vars(signal) | {"data": None, "data_event": number}) if number else signal


def _is_short(chars: int) -> bool:
    """With encryption keys none is, because each copy would have to be encrypted."""
    return chars <= _SHORT_CHARS and not encryption.keys()
