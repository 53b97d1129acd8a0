"""A bounded number of things, lent in the order in which they were asked for."""

import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")


class Lender(Generic[T]):
    """With `queue.Queue`, a thread that gives one back and asks again at once would pass those that wait."""

    def __init__(self, most: int, make: Callable[[], T]) -> None:
        self._unmade, self._make = most, make
        self._lock = threading.Lock()
        self._free: list[T] = []
        self._waiting: deque[SimpleQueue[T]] = deque()

    @property
    def wanted(self) -> bool:
        return bool(self._waiting)

    def take(self) -> T:
        with self._lock:
            if self._free:
                return self._free.pop()
            if self._unmade:
                made = self._make()
                self._unmade -= 1
                return made
            self._waiting.append(turn := SimpleQueue[T]())
        return turn.get()

    def give_back(self, thing: T) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().put(thing)
            else:
                self._free.append(thing)

    def for_each_free(self, action: Callable[[T], None]) -> None:
        with self._lock:
            for thing in self._free:
                action(thing)
