"""The updates that an invocation has yet to send."""

from collections import deque
from collections.abc import Callable

from aws_durable_execution_sdk_python.state import QueuedOperation

from executions.engine.checkpoints.updates import Update

_BATCH_UPDATES, _BATCH_CHARS = 250, 8_000_000


class Outbox:
    """It also stands in for the SDK's queue. None asks for a checkpoint that need hold no update."""

    def __init__(self, on_update: Callable[[], None], on_refresh: Callable[[], None]) -> None:
        self.items: deque[Update | None] = deque()
        self.added = self.taken = 0
        self._on_update, self._on_refresh = on_update, on_refresh

    def add(self, update: Update | None) -> None:
        self.items.append(update)
        self.added += 1
        self._on_update()

    def put(self, item: object) -> None:
        """As the SDK calls it."""
        if isinstance(item, QueuedOperation):
            self.add(getattr(item.operation_update, "admitted", None))
        else:  # this kind only asks for a look at the refresh times
            self._on_refresh()

    def take_batch(self) -> list[Update]:
        batch: list[Update] = []
        size = 0
        while self.items and len(batch) < _BATCH_UPDATES and size < _BATCH_CHARS:
            self.taken += 1
            if update := self.items.popleft():
                batch.append(update)
                size += len(update.payload or "")
        return batch

    def take_all(self) -> list[Update]:
        updates: list[Update] = []
        while self.items:
            updates += self.take_batch()
        return updates
