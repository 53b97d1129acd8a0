"""Chains: the executions that `continue_as_new` links, each the successor of the one before."""

from uuid import UUID

from executions.engine import store
from executions.engine.starting import search_fields
from executions.engine.state import Change
from executions.errors import NotFound
from executions.models import Event, Execution, SearchField


def id_of(execution: Execution) -> UUID:
    """An execution that has never continued is a chain of one."""
    return execution.chain_id or execution.id


def latest(execution: Execution, *, lock: bool = False) -> Execution:
    """The newest execution of its chain or, if that has been deleted, the newest that remains."""
    if lock:
        execution = store.execution(execution.id, lock=True)
    while execution.continued_as:
        later = Execution.objects.filter(chain_id=execution.chain_id, chain_position__gt=execution.chain_position)
        newest = later.order_by("-chain_position").values_list("id", flat=True).first()
        if newest is None:
            break
        try:
            execution = store.execution(newest, lock=lock)
        except NotFound:
            break
    return execution


def inputs(execution: Execution) -> list[str]:
    """Its own input and that of its chain's first execution: a start that repeats either is a duplicate."""
    starts = Event.objects.filter(execution_id__in={execution.id, id_of(execution)}, number=1)
    return [text or "{}" for text in starts.values_list("payload", flat=True)]


def inherit(change: Change, predecessor: Execution) -> None:
    """Make a new execution, which is yet to be written, the next of its predecessor's chain."""
    successor = change.execution
    successor.chain_id, successor.chain_position = id_of(predecessor), predecessor.chain_position + 1
    successor.continued_from = predecessor.id
    successor.parent_id, successor.depth = predecessor.parent_id, predecessor.depth
    successor.awaited, successor.keyed = predecessor.awaited, predecessor.keyed
    # The new input replaces a field's values, or a chain would gather those of all its inputs. A child's stay, since
    # they may be its parent's, by which an erase must find it.
    own = {(row.field, row.value) for row in change.rows if isinstance(row, SearchField)}
    replaced = {field for field, _ in own}
    from_parent = set(SearchField.objects.filter(execution_id__in=[successor.parent_id]).values_list("field", "value"))
    for row in SearchField.objects.filter(execution_id=predecessor.id):
        pair = row.field, row.value
        if pair not in own and (row.field not in replaced or pair in from_parent):
            change.rows.append(search_fields.row(successor, *pair))
