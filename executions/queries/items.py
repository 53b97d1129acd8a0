"""The items of a map and the branches of a parallel.

An item usually has a row of its own, a context. In a flat map it has none, and is known only by its operations.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from django.db.models import Count, F, Max, Q, QuerySet
from django.db.models.functions import Substr

from executions.engine import paths
from executions.models import Operation
from executions.models.operation import UNFINISHED

BROKEN = ("FAILED", "TIMED_OUT", "STOPPED")
OWN_ROWS = ("MapIteration", "ParallelBranch")
_DEFAULT_NAME = re.compile(r"(?:map-item|parallel-branch)-([0-9]{1,9})")
_SEGMENT_CHARS = len(paths.branch_segment("0" * 64))


@dataclass(frozen=True)
class Item:
    batch: Operation
    index: int  # from 0, as the handler counts

    @property
    def label(self) -> str:
        return f"{'item' if self.batch.sub_type == 'Map' else 'branch'} {self.index:,}"


@dataclass(frozen=True)
class Tally:
    size: int | None  # None if the handler is remote, or ran before sizes were recorded
    succeeded: int
    failed: int
    unfinished: int

    @property
    def begun(self) -> int:
        return self.succeeded + self.failed + self.unfinished

    @property
    def not_begun(self) -> int:
        return max(0, (self.size or 0) - self.begun)


def is_named_by_index(operation: Operation) -> bool:
    return operation.sub_type in OWN_ROWS and bool(_DEFAULT_NAME.fullmatch(operation.name))


def index_of(operation: Operation) -> int | None:
    """Of an item's own row, or of an operation directly in a flat item."""
    index = operation.option("index")
    return int(operation.name.rpartition("-")[2]) if index is None and is_named_by_index(operation) else index


def around(operation: Operation, find: Callable[[str], Operation | None]) -> Item | None:
    """The innermost item that is, or holds, this operation. `find` gives an operation by its id."""
    while operation.parent_id and (parent := find(operation.parent_id)):
        if parent.is_batch:
            return None if (index := index_of(operation)) is None else Item(parent, index)
        operation = parent
    return None


def tally(batch: Operation, statuses: Counter[str]) -> Tally:
    """`statuses` counts the items' own rows."""
    failed, unfinished = sum(statuses[status] for status in BROKEN), sum(statuses[status] for status in UNFINISHED)
    return Tally(batch.option("size"), statuses.total() - failed - unfinished, failed, unfinished)


def tally_flat(batch: Operation, operations: QuerySet[Operation]) -> Tally:
    """An item is told by the path segment that its operations share, and judged by the last of them."""
    by_item = (
        operations.filter(parent_id=batch.id)
        .values(item=Substr("path", len(batch.path) + 2, _SEGMENT_CHARS))
        .annotate(
            last=Max("sequence"),
            last_broken=Max("sequence", filter=Q(status__in=BROKEN)),
            open_count=Count("id", filter=Q(status__in=UNFINISHED)),
        )
    )
    counts = by_item.aggregate(
        begun=Count("last"),
        failed=Count("last", filter=Q(last=F("last_broken"), open_count=0)),
        unfinished=Count("last", filter=Q(open_count__gt=0)),
    )
    size, failed, unfinished = batch.option("size"), counts["failed"], counts["unfinished"]
    if size is None or batch.status != "SUCCEEDED":
        return Tally(size, counts["begun"] - failed - unfinished, failed, unfinished)
    # Its result knows better: an item can catch its last step's error, fail in its own code, or have no operation.
    failed, not_done = batch.option("failed_items") or 0, batch.option("unfinished_items") or 0
    succeeded = size - failed - not_done
    return Tally(size, succeeded, failed, min(not_done, max(unfinished, counts["begun"] - succeeded - failed)))
