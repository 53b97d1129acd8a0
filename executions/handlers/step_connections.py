"""Bounding the database connections that handlers open through the ORM.

Django opens one for each thread, and a map has a thread for each item. So a thread in a step takes a slot before it
connects and gives both back when the step ends. Slots are byte locks on a file that all of a worker's sandboxes share,
so a sandbox that is killed frees its own. The connections of threads that a step starts are closed after it too.
"""

import fcntl
import functools
import inspect
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper


class _Thread(threading.local):
    in_operation = False
    connected = False
    slot: int | None = None


_thread = _Thread()
_running_steps: set[int] = set()  # their threads
_opened_outside_operations: dict[BaseDatabaseWrapper, threading.Thread] = {}
_closing = threading.Lock()
_POOL_MODULES = {"threading", "queue", "concurrent.futures.thread", "concurrent.futures._base", "multiprocessing.pool"}


class _Slots:
    def __init__(self, file: int, count: int) -> None:
        self._file, self._count = file, count
        # One sandbox leaves a quarter of them for the others.
        self._share = threading.Semaphore(max(1, count * 3 // 4))
        self._lock = threading.Lock()
        self._held: set[int] = set()

    def take(self) -> int:
        self._share.acquire()
        while True:
            with self._lock:
                for slot in set(range(self._count)) - self._held:
                    with suppress(BlockingIOError, PermissionError):
                        fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, slot)
                        self._held.add(slot)
                        return slot
            time.sleep(0.01)

    def give_back(self, slot: int) -> None:
        with self._lock:
            fcntl.lockf(self._file, fcntl.LOCK_UN, 1, slot)
            self._held.remove(slot)
        self._share.release()


_slots: _Slots | None = None


def limit(file: int | None = None, count: int = 0) -> None:
    """Start tracking this process's connections and, given the slot file, bounding them."""
    global _slots
    _slots = _Slots(file, count) if file is not None else None
    connect = inspect.unwrap(BaseDatabaseWrapper.connect, stop=lambda method: not hasattr(method, "tracks_steps"))

    @functools.wraps(connect)
    def connect_in_turn(self: BaseDatabaseWrapper) -> Any:
        if not self.allow_thread_sharing:  # the engine's are shared, and bounded already
            _thread.connected = True
            if not _thread.in_operation:
                _opened_outside_operations[self] = threading.current_thread()
            elif _slots and _thread.slot is None:
                _thread.slot = _slots.take()
        return connect(self)

    connect_in_turn.tracks_steps = True  # type: ignore[attr-defined]
    BaseDatabaseWrapper.connect = connect_in_turn  # type: ignore[method-assign]


def in_transaction() -> bool:
    return connections["default"].in_atomic_block


def release() -> None:
    """Close this thread's connections, unless it is in the middle of a transaction."""
    if not _thread.connected:
        return
    opened = connections.all(initialized_only=True)
    if any(wrapper.in_atomic_block for wrapper in opened):
        return
    for wrapper in opened:
        _opened_outside_operations.pop(wrapper, None)
        with suppress(Error):
            wrapper.close()
    _thread.connected = False
    if _slots and _thread.slot is not None:
        _slots.give_back(_thread.slot)
        _thread.slot = None


def release_other_threads() -> None:
    """Close the connections of threads that have ended and, between steps, of those that wait in a pool for work."""
    if not _opened_outside_operations:
        return
    with _closing:
        for wrapper, thread in _opened_outside_operations.copy().items():
            if not thread.is_alive() or (not _running_steps and _is_idle(thread)):
                _opened_outside_operations.pop(wrapper, None)
                wrapper.inc_thread_sharing()
                with suppress(Error):
                    wrapper.close()
                wrapper.dec_thread_sharing()


def _is_idle(thread: threading.Thread) -> bool:
    """Closing a connection under a thread that is running anyone's code could break a query."""
    frame = sys._current_frames().get(thread.ident or 0)
    stack = traceback.walk_stack(frame) if frame else ()
    return all(frame.f_globals.get("__name__") in _POOL_MODULES for frame, _ in stack)


@contextmanager
def operation(*, is_step: bool) -> Iterator[None]:
    """Around the body of a step or context. One that waits for its branches must hold no slot that they need."""
    release()
    outer, _thread.in_operation = _thread.in_operation, True
    if is_step:
        _running_steps.add(threading.get_ident())
    try:
        yield
    finally:
        _thread.in_operation = outer
        _running_steps.discard(threading.get_ident())
        release()
        release_other_threads()
