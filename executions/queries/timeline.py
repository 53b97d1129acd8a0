"""Which of an execution's operations a timeline shows, as a folded tree.

However many there are, it reads a bounded number: a long list shows its ends and its trouble, and the rest by pages.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from django.db.models import Case, Count, QuerySet, When

from executions.models import Execution, Operation
from executions.models.operation import UNFINISHED
from executions.queries import items
from executions.queries.items import BROKEN

PAGE = 100
_WHOLE_BATCH = 12  # a map or parallel with more items than this folds into a summary
_HEAD, _TAIL, _TROUBLE = 10, 40, 10
_ROW_BUDGET = 150  # past this, contexts stay closed until someone opens them
_MOST_LEVELS = 40


def key(operation_id: str) -> str:
    """Short enough for an address to hold many. The handler's own level has the id ""."""
    return f"{zlib.crc32(operation_id.encode()):x}"


@dataclass(frozen=True)
class Folding:
    """What the viewer has chosen. Contexts go by their `key`."""

    opened: frozenset[str] = frozenset()
    closed: frozenset[str] = frozenset()
    pages: Mapping[str, int] = field(default_factory=dict)  # the offset from which a long list is shown


@dataclass
class Gap:
    """Operations of one list that are not shown."""

    parent_id: str
    depth: int
    count: int
    offset: int  # of the page that begins to show them
    last_offset: int | None = None  # of the list's last page, if that is another
    earlier: bool = False


@dataclass
class Node:
    operation: Operation
    depth: int
    counts: Counter[str] = field(default_factory=Counter)  # its direct children, by status
    tally: items.Tally | None = None  # of a map or parallel
    answer: str = ""  # of a wait_for_callback: its callback's status, once that has finished
    children: "list[Node | Gap] | None" = None  # None while it is closed
    in_summary: bool = False  # an item of a folded map or parallel
    apart: bool = False  # picked from the hidden part of a list, so it does not follow the row above

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def broken(self) -> int:
        return sum(self.counts[status] for status in BROKEN)

    @property
    def unfinished(self) -> int:
        return sum(self.counts[status] for status in UNFINISHED)

    @property
    def folded(self) -> bool:
        return self.operation.is_batch and self.total > _WHOLE_BATCH


def rows(execution: Execution, folding: Folding, selected: list[Operation]) -> list[Node | Gap]:
    """Top to bottom. `selected` is the lineage of the operation that must be among them, if any."""
    return list(_flatten(_Reader(execution, folding, selected).read()))


def _flatten(node: Node) -> Iterator[Node | Gap]:
    for child in node.children or ():
        yield child
        if isinstance(child, Node):
            yield from _flatten(child)


def lineage(execution: Execution, operation_id: str) -> list[Operation]:
    """An operation and its ancestors, outermost first."""
    found: list[Operation] = []
    while operation_id and (operation := execution.operations.filter(id=operation_id).first()):
        found.insert(0, operation)
        operation_id = operation.parent_id
    return found


class _Reader:
    """Reads level by level, so the number of queries grows with the depth of nesting and not with its width."""

    def __init__(self, execution: Execution, folding: Folding, selected: list[Operation]) -> None:
        self.folding = folding
        self.operations: QuerySet[Operation] = execution.operations.filter(discarded=False).defer("result")
        self.budget = _ROW_BUDGET
        # The selected operation and the one where the execution is stay visible, whatever is folded.
        current = lineage(execution, execution.current_id) if execution.operation_count > _WHOLE_BATCH else []
        self.pinned = {row.id: row for row in selected + current if not row.discarded}
        self.around_selected = {row.parent_id for row in selected}
        self.around_current = {row.parent_id for row in current}

    def read(self) -> Node:
        root = Node(Operation(id="", type="CONTEXT", status="STARTED"), depth=-1)
        level = [root]
        while level and level[0].depth < _MOST_LEVELS:
            self._count(level)
            opened = [node for node in level if self._opens(node)]
            self._fill(opened)
            below = (child for node in opened for child in node.children or ())
            level = [child for child in below if isinstance(child, Node) and child.operation.type == "CONTEXT"]
        return root

    def _count(self, level: list[Node]) -> None:
        by_id = {node.operation.id: node for node in level}
        groups = self.operations.filter(parent_id__in=by_id).values_list("parent_id", "type", "sub_type", "status")
        with_item_rows = set()
        for parent_id, kind, sub_type, status, count in groups.annotate(n=Count("*")):
            node = by_id[parent_id]
            node.counts[status] += count
            if sub_type in items.OWN_ROWS:
                with_item_rows.add(parent_id)
            if kind == "CALLBACK" and status not in UNFINISHED and node.operation.is_wait_for_callback:
                node.answer = status
        for node in level:
            if node.operation.id in with_item_rows:
                node.tally = items.tally(node.operation, node.counts)
            elif node.operation.is_batch:
                node.tally = items.tally_flat(node.operation, self.operations)

    def _opens(self, node: Node) -> bool:
        operation, folding = node.operation, self.folding
        if not node.total or (operation.id and key(operation.id) in folding.closed):
            return False
        troubled = operation.status in BROKEN or node.broken > 0
        if operation.is_wait_for_callback:
            by_default = troubled
        else:
            by_default = troubled or not node.in_summary or operation.id in self.around_current
        chosen = not operation.id or key(operation.id) in folding.opened or operation.id in self.around_selected
        if chosen or (by_default and (self.budget > 0 or operation.id in self.around_current)):
            self.budget -= node.total if self._fits(node) else _HEAD + _TAIL
            return True
        return False

    def _fits(self, node: Node) -> bool:
        return node.total <= (_WHOLE_BATCH if node.operation.is_batch else PAGE)

    def _fill(self, opened: list[Node]) -> None:
        children = defaultdict(list)
        whole = [node.operation.id for node in opened if self._fits(node)]
        for operation in self.operations.filter(parent_id__in=whole):
            children[operation.parent_id].append(operation)
        for node in opened:
            if self._fits(node):
                node.children = [*self._nodes(node, sorted(children[node.operation.id], key=_place))]
            elif (offset := self.folding.pages.get(key(node.operation.id))) is not None:
                node.children = self._page(node, offset)
            else:
                node.children = self._summary(node)

    def _listing(self, node: Node) -> QuerySet[Operation]:
        children = self.operations.filter(parent_id=node.operation.id)
        if node.operation.is_batch and (node.broken or node.unfinished):
            urgency = Case(When(status__in=BROKEN, then=0), When(status__in=UNFINISHED, then=1), default=2)
            return children.order_by(urgency, "sequence")
        return children.order_by("sequence")

    def _summary(self, node: Node) -> list[Node | Gap]:
        listing = self._listing(node)
        head = list(listing[:_HEAD])
        tail = [] if node.operation.is_batch else list(listing.reverse()[:_TAIL])[::-1]
        middle = [row for row in self.pinned.values() if row.parent_id == node.operation.id]
        if tail and node.broken + node.unfinished > sum(row.status != "SUCCEEDED" for row in head + tail):
            middle += listing.exclude(status="SUCCEEDED").reverse()[:_TROUBLE]
        middle = sorted(_without(middle, head + tail), key=lambda operation: operation.sequence)
        picked = [replace(row, apart=True) for row in self._nodes(node, middle)]
        rest = self._rest(node, 0, len(head) + len(middle) + len(tail))
        return [*self._nodes(node, head), *picked, *rest, *self._nodes(node, tail)]

    def _page(self, node: Node, offset: int) -> list[Node | Gap]:
        offset = min(offset, _last_offset(node))
        page = list(self._listing(node)[offset : offset + PAGE])
        before = [Gap(node.operation.id, node.depth + 1, offset, max(0, offset - PAGE), earlier=True)] if offset else []
        return [*before, *self._nodes(node, page), *self._rest(node, offset + PAGE, offset + len(page))]

    def _rest(self, node: Node, offset: int, shown: int) -> list[Gap]:
        last = _last_offset(node)
        gap = Gap(node.operation.id, node.depth + 1, node.total - shown, offset, last if last > offset else None)
        return [gap] if gap.count > 0 else []

    def _nodes(self, parent: Node, operations: list[Operation]) -> list[Node]:
        return [Node(operation, parent.depth + 1, in_summary=parent.folded) for operation in operations]


def _last_offset(node: Node) -> int:
    return (node.total - 1) // PAGE * PAGE


def _without(operations: list[Operation], others: list[Operation]) -> list[Operation]:
    known = {operation.id for operation in others}
    return list({operation.id: operation for operation in operations if operation.id not in known}.values())


def _place(operation: Operation) -> tuple[int, int]:
    """Branches race to their first checkpoint, so their index is the better order where there is one."""
    return items.index_of(operation) or 0, operation.sequence
