"""Doing something a little later, with one thread for all of a process's invocations."""

import heapq
import logging
import threading
import time
from collections.abc import Callable
from itertools import count
from typing import Any

logger = logging.getLogger(__name__)
_changed = threading.Condition(threading.Lock())
_entries: list[list[Any]] = []  # a heap of [due, number, alarm]; a cancelled one has None for its alarm
_numbers = count()
_thread: threading.Thread | None = None


class Alarm:
    def __init__(self, action: Callable[[], object]) -> None:
        """The action must not block."""
        self.action = action
        self.entry: list[Any] | None = None

    def set(self, seconds: float) -> None:
        """Go off once, after this long, unless it is set for sooner already."""
        global _thread
        due = time.monotonic() + seconds
        with _changed:
            if self.entry and self.entry[0] <= due:
                return
            self._cancel()
            self.entry = [due, next(_numbers), self]
            heapq.heappush(_entries, self.entry)
            if _thread is None or not _thread.is_alive():
                _thread = threading.Thread(target=_ring, name="durable-alarms", daemon=True)
                _thread.start()
            elif _entries[0] is self.entry:
                _changed.notify()

    def cancel(self) -> None:
        with _changed:
            self._cancel()

    def _cancel(self) -> None:
        if self.entry:
            self.entry[2] = None
            self.entry = None


def _ring() -> None:
    while True:
        try:
            _next_due().action()
        except Exception:
            logger.exception("An alarm's action failed")


def _next_due() -> Alarm:
    with _changed:
        while True:
            if not _entries:
                _changed.wait()
            elif (seconds := _entries[0][0] - time.monotonic()) > 0:
                _changed.wait(min(seconds, threading.TIMEOUT_MAX))
            elif alarm := heapq.heappop(_entries)[2]:
                alarm.entry = None
                return alarm
