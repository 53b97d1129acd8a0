"""An operation's place on its function's map: what it has in common with the same operation in other executions.

Every turn of a loop and every item of a map has the same place. So has everything inside a `wait_for_callback`.
"""

import hashlib
import re
from collections.abc import Callable
from functools import lru_cache

from executions.models import Operation

# The parts of a name that vary with the data: addresses, long ids and numbers.
_VARYING = re.compile(r"[^\s@]{1,64}@\S+|\b(?=[a-f-]{0,40}\d)[0-9a-f-]{8,}\b|\d+", re.IGNORECASE)
_LABEL_CHARS = 120


def of(operation: Operation, find: Callable[[str], Operation | None]) -> str:
    """`find` gives an operation of the same execution by its id."""
    lineage = [operation]
    while lineage[-1].parent_id and (parent := find(lineage[-1].parent_id)):
        lineage.append(parent)
    place = ""
    for row in reversed(lineage):
        place = within(place, row)
        if row.is_wait_for_callback:
            break
    return place


def within(parent_place: str, operation: Operation) -> str:
    if operation.sub_type == "MapIteration":
        return parent_place
    name = label(operation)
    if operation.sub_type == "ParallelBranch":
        return _digest(parent_place, "ParallelBranch", name, "")
    # The line tells `step 1` and `step 2` from two turns of a loop. Other names keep their place when lines move.
    pattern = generalized(name)
    line = operation.option("source") if pattern != name or not name else ""
    return _digest(parent_place, operation.sub_type or operation.type, pattern, line or "")


def label(operation: Operation) -> str:
    """Never the name of an invoked function, which not everyone who sees this one may know."""
    return (operation.name or (operation.type == "STEP" and operation.option("label")) or "")[:_LABEL_CHARS]


@lru_cache(maxsize=4096)
def generalized(name: str) -> str:
    """`charge #` for `charge 17`."""
    return _VARYING.sub("#", name)


@lru_cache(maxsize=4096)
def _digest(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
