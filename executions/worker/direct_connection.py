"""A connection of its own for a sandbox that writes often, where the hop through the worker is half of the cost.

That pays only while few sandboxes are so busy. With more, it is cheaper for the worker to commit them together.
A busy sandbox keeps a channel to the worker open, so one that is killed stops counting.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

from django.db.backends.base.base import BaseDatabaseWrapper

from executions.database import relay
from executions.database.channel import Channel
from executions.database.connections import EngineConnections
from executions.database.outages import OUTAGE, is_busy
from executions.handlers.sdk.alarms import Alarm

T = TypeVar("T")
FEW = 3
# A sandbox is busy if it makes this many calls in a period. It asks the worker anew in each.
OFTEN, _PERIOD_SECONDS = 20, 1


class DirectWhenBusy(EngineConnections):
    def __init__(self, relayed: Callable[[], BaseDatabaseWrapper]) -> None:
        super().__init__(1, relayed)
        self._direct = EngineConnections(1, by_index=True)
        self._busy: Channel | None = None
        self._is_direct = False
        self._calls = 0
        self._in_use = threading.Lock()
        self._period = Alarm(self._end_period)

    def call(self, action: Callable[[], T]) -> T:
        return super().call(lambda: self._by_the_cheaper_way(action))

    def _by_the_cheaper_way(self, action: Callable[[], T]) -> T:
        with self._in_use:
            self._calls += 1
            try:
                if self._calls == 1:
                    self._period.set(_PERIOD_SECONDS)
                elif self._calls == OFTEN:
                    self._ask_worker()
                return self._direct.call(action) if self._is_direct else action()
            except OUTAGE as error:
                # The server may only be full, and then the worker's connections still work.
                if not is_busy(error):
                    self._leave()
                raise

    def _ask_worker(self) -> None:
        self._busy = self._busy or relay.open_channel()
        self._is_direct = self._busy.ask("is among few")
        if not self._is_direct:
            self._direct.close()

    def _end_period(self) -> None:
        if not self._in_use.acquire(blocking=False):
            self._period.set(_PERIOD_SECONDS / 10)
            return
        try:
            if self._calls < OFTEN:
                self._leave()
            elif self._busy:
                self._period.set(_PERIOD_SECONDS)
            self._calls = 0
        finally:
            self._in_use.release()

    def _leave(self) -> None:
        self._is_direct = False
        self._direct.close()
        if self._busy:
            self._busy.close()
            self._busy = None
