"""Counting the map items and parallel branches that failed or never finished. Pure transitions.

A map or parallel hands its failures to the handler as values, so an execution can succeed in spite of them.
"""

from collections import Counter

from executions.engine.state import Change
from executions.formats import values
from executions.models import Operation

_ITEMS = ("MapIteration", "ParallelBranch")
_SUMMARY = {"SUCCEEDED": "successCount", "FAILED": "failureCount", "STARTED": "startedCount"}


def note_end(change: Change, batch: Operation) -> None:
    """Keep the counts on a map or parallel that has just ended, and add them to its execution's."""
    if batch.status != "SUCCEEDED":
        return
    if (statuses := _from_result(batch)) is None and (statuses := _from_items(change, batch)) is None:
        return
    size = max(batch.option("size") or 0, statuses.total())
    failed, unfinished = statuses["FAILED"], size - statuses["FAILED"] - statuses["SUCCEEDED"]
    if failed or unfinished:
        batch.set_options(failed_items=failed, unfinished_items=unfinished)
        change.execution.failed_items += failed
        change.execution.unfinished_items += unfinished


def forget(change: Change, batch: Operation) -> None:
    """Take back the counts of a map or parallel that a retry enters again or discards."""
    change.execution.failed_items -= batch.option("failed_items") or 0
    change.execution.unfinished_items -= batch.option("unfinished_items") or 0
    batch.set_options(failed_items=None, unfinished_items=None)


def _from_result(batch: Operation) -> Counter[str] | None:
    """The items' statuses as the handler got them. A flat map's items have no rows, so only its result can tell.

    None if a serializer of the handler's own wrote the result.
    """
    result = values.of_operation(batch.type, batch.result)
    if not isinstance(result, dict):
        return None
    if isinstance(items := result.get("all"), list) and all(isinstance(item, dict) for item in items):
        return Counter(str(item.get("status")) for item in items)
    # A result that is too large to store leaves a summary.
    counts = {status: result.get(name, 0) for status, name in _SUMMARY.items()}
    if "failureCount" in result and all(isinstance(count, int) and 0 <= count < 2**24 for count in counts.values()):
        return Counter(counts)
    return None


def _from_items(change: Change, batch: Operation) -> Counter[str] | None:
    """None for a flat one."""
    items = (row for row in change.all() if row.parent_id == batch.id and row.sub_type in _ITEMS)
    return Counter(row.status for row in items) or None
