"""`continue_as_new`: ending an execution and starting its successor, in one transaction."""

from typing import Any

from executions.engine import store
from executions.engine.starting import idempotency_keys, start
from executions.engine.state import Change, State
from executions.errors import Invalid, Refused
from executions.models import Execution, IdempotencyKey
from executions.models.signal import IN_MAILBOX, Signal


def start_successor(ended: Change, input: str) -> Execution:
    """Call it under the lock, once the change that made the execution succeed is written. Returns the predecessor."""
    predecessor, name = ended.execution, None
    if predecessor.name != str(predecessor.id):
        renamed = Change(State(predecessor), ended.now)
        renamed.execution.name = _former_name(predecessor)
        store.write_locked(renamed)
        predecessor, name = renamed.execution, predecessor.name
    successor = _start(predecessor, input, name)
    _pass_signals_on(predecessor, successor)
    if predecessor.keyed:
        held = IdempotencyKey.objects.filter(kind=idempotency_keys.FUNCTION, execution_id=predecessor.id)
        held.update(execution_id=successor.id)
    linked = Change(State(predecessor), ended.now)
    linked.execution.chain_id, linked.execution.continued_as = successor.chain_id, successor.id
    linked.execution.keyed = False
    store.write_locked(linked)
    return linked.execution


def _pass_signals_on(predecessor: Execution, successor: Execution) -> None:
    waiting = Signal.objects.filter(IN_MAILBOX, execution_id=predecessor.id)
    # The data of one that was put back is in the predecessor's history, which may be purged first.
    for number in list(waiting.filter(data_event__isnull=False).values_list("number", flat=True)):
        one = waiting.filter(number=number)
        one.update(data=one.values_list("data", flat=True).get(), data_event=None)
    waiting.update(execution_id=successor.id)


def _former_name(execution: Execution) -> str:
    """A name belongs to one execution at a time. This one can still be searched for by its beginning."""
    return f"{execution.name[:40]}-{execution.chain_position}-{execution.id.hex[-8:]}"


def _start(predecessor: Execution, input: str, name: str | None) -> Execution:
    """On the version or alias that the chain was started with, or else on the newest version."""
    details = store.first_event(predecessor).details or {}
    function = ":".join(filter(None, [predecessor.function, details.get("qualifier")]))
    carried: dict[str, Any] = {option: details.get(option) for option in ("tenant_id", "client_context", "trace_id")}
    try:
        return start.start(function, input, name=name, predecessor=predecessor, **carried).execution
    except Refused as refusal:
        raise Invalid(f"continue_as_new could not start the next execution. {refusal}") from None
