"""Telling callers that their children have ended, on behalf of the sandboxes in which those ran.

The children of one map would otherwise collide on their caller's row. Here, those that end together share one write.
"""

import threading
from collections import defaultdict
from functools import partial
from itertools import islice
from uuid import UUID

from executions.database.connections import EngineConnections
from executions.engine import after_end
from executions.worker.errands import Errands

_MOST_TOGETHER = 20  # each may have a result of several megabytes


class ChildEnds:
    """Whatever is lost here is left to the scheduler, since a child stays due until its caller has been told."""

    def __init__(self) -> None:
        self._database = EngineConnections(1, by_index=True)
        self._errands = Errands("durable-child-ends", "report the end of a child")
        self._pending: dict[UUID, dict[UUID, int]] = defaultdict(dict)  # by parent: each child's revision
        self._lock = threading.Lock()

    def add(self, parent_id: UUID, child_id: UUID, revision: int) -> None:
        with self._lock:
            if parent_id not in self._pending:
                self._errands.add(self._report, parent_id)
            self._pending[parent_id][child_id] = revision

    def _report(self, parent_id: UUID) -> None:
        with self._lock:
            ends = iter(self._pending.pop(parent_id).items())
        while revisions := dict(islice(ends, _MOST_TOGETHER)):
            self._database.call(partial(after_end.run_for_children, parent_id, revisions))

    def close(self) -> None:
        self._errands.wait()
        self._database.close()
