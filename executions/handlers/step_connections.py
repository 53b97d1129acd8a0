"""Bounding the database connections that handlers open through the ORM.

Django opens one for each thread, and a map has a thread for each item. So a thread takes one of its worker's slots
before it connects, and gives both back when its step ends. If others are waiting, it also gives them back while the
step is busy with something else, provided that the step cannot notice: Django connects again for its next query.
"""

import functools
import gc
import inspect
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from executions import invoking
from executions.database import relay, session_state
from executions.database.channel import Channel
from executions.database.session_state import Use
from executions.handlers import step_scope
from executions.handlers.step_slots import Slots

logger = logging.getLogger(__name__)
# How long a connection must lie unused. It doubles each time that one step loses its connection, since it came back.
_SHORTEST_IDLE_SECONDS, _LONGEST_IDLE_SECONDS = 0.01, 0.25
_POOL_MODULES = {"threading", "queue", "concurrent.futures.thread", "concurrent.futures._base", "multiprocessing.pool"}


class _Holder:
    """A thread that has connected, in any of the project's databases."""

    def __init__(self) -> None:
        self.thread, self.in_operation = threading.current_thread(), _thread.in_operation
        self.lock = threading.RLock()  # whoever closes its connections holds this, and so keeps it away from them
        self.uses: dict[BaseDatabaseWrapper, Use] = {}
        self.slot: Channel | None = None
        self.used_at, self.idle_seconds = time.monotonic(), _SHORTEST_IDLE_SECONDS

    def entering(self) -> threading.RLock:
        self.used_at = time.monotonic()
        return self.lock

    def close(self) -> None:
        with self.lock:
            for wrapper in self.uses:
                wrapper.inc_thread_sharing()
                with suppress(Error):
                    wrapper.close()
                wrapper.dec_thread_sharing()
            self.give_slot_back()

    def give_slot_back(self) -> None:
        with self.lock:
            if _slots and self.slot:
                _slots.give_back(self.slot)
                self.slot = None

    def end(self) -> None:
        with self.lock:
            self.close()
            for use in self.uses.values():
                use.end()
            self.uses.clear()
            _holders.discard(self)

    def stack(self) -> list[FrameType]:
        # Before Python 3.11.9, a garbage collection inside this call can freeze the process (CPython issue 106883).
        with _reading_frames:
            was_enabled = gc.isenabled()
            gc.disable()
            try:
                top = sys._current_frames().get(self.thread.ident or 0)
            finally:
                if was_enabled:
                    gc.enable()
        return [frame for frame, _ in traceback.walk_stack(top)] if top else []


class _Thread(threading.local):
    in_operation = False
    holder: _Holder | None = None


_thread = _Thread()
_holders: set[_Holder] = set()
_running_steps: set[int] = set()  # their threads
_slots: Slots | None = None
_reading_frames = threading.Lock()
_slot_taken = threading.Event()
_watching = threading.Lock()  # taken for good by the thread that starts the watcher


def limit() -> None:
    """Start tracking this process's connections and, in a sandbox, bounding them."""
    global _slots
    _slots = Slots() if relay.is_attached() else None
    if _slots:
        session_state.observe()
    connect = inspect.unwrap(BaseDatabaseWrapper.connect, stop=lambda method: not hasattr(method, "tracks_steps"))

    @functools.wraps(connect)
    def connect_in_turn(self: BaseDatabaseWrapper) -> None:
        if self.allow_thread_sharing:  # the engine's are shared, and bounded already
            return connect(self)
        holder = _thread.holder = _thread.holder or _Holder()
        with holder.lock:
            if earlier := holder.uses.get(self):
                earlier.end()  # what sets a connection up is run again for the next one, so it need not be observed
            _holders.add(holder)
            if _slots and holder.slot is None:
                _take_slot(_slots, holder)
            try:
                return connect(self)
            finally:
                holder.uses[self], holder.used_at = Use(self, holder.entering), time.monotonic()

    connect_in_turn.tracks_steps = True  # type: ignore[attr-defined]
    BaseDatabaseWrapper.connect = connect_in_turn  # type: ignore[method-assign]


def _take_slot(slots: Slots, holder: _Holder) -> None:
    def another_keeps_its_slot() -> bool:
        others = [other for other in _holders.copy() if other.slot]
        return any(use.is_held for other in others for use in other.uses.copy().values())

    # A step that has a transaction open may be waiting for a thread that it started, which must not wait for it.
    runs_a_handler = invoking.is_shared and invoking.current() and not step_scope.current.get()
    holder.slot = slots.take(give_up=None if _thread.in_operation or runs_a_handler else another_keeps_its_slot)
    _slot_taken.set()
    if _watching.acquire(blocking=False):
        threading.Thread(target=_watch, name="durable-step-connections", daemon=True).start()


def _watch() -> None:
    pause = _SHORTEST_IDLE_SECONDS
    while _slot_taken.is_set() or any(holder.slot for holder in _holders.copy()) or _slot_taken.wait():
        # Soon after a slot is taken, and then less and less often.
        pause = _SHORTEST_IDLE_SECONDS if _slot_taken.is_set() else min(pause * 1.5, _LONGEST_IDLE_SECONDS)
        _slot_taken.clear()
        time.sleep(pause)
        for holder in _holders.copy():
            if _slots and holder.slot and holder.lock.acquire(blocking=False):
                try:
                    _close_if_unused(_slots, holder)
                except Exception as error:
                    logger.debug("Could not look at a step's connection: %s", error)
                finally:
                    holder.lock.release()


def _close_if_unused(slots: Slots, holder: _Holder) -> None:
    uses = holder.uses.values()
    if not holder.thread.is_alive():
        holder.end()
    elif (
        holder.slot
        and time.monotonic() - holder.used_at >= holder.idle_seconds
        and not any(use.is_held for use in uses)
        and slots.is_wanted(holder.slot)
        and not any(map(session_state.is_using_connection, holder.stack()))
        and all(use.can_be_replaced() for use in uses)
    ):
        for use in uses:
            use.was_closed_unused |= use.is_open
        holder.close()
        holder.idle_seconds = min(holder.idle_seconds * 2, _LONGEST_IDLE_SECONDS)


def in_transaction() -> bool:
    return connections["default"].in_atomic_block


def release() -> None:
    """Close this thread's connections, unless it is in the middle of a transaction."""
    if (holder := _thread.holder) and not any(wrapper.in_atomic_block for wrapper in list(holder.uses)):
        holder.end()
        _thread.holder = None


def release_other_threads() -> None:
    """Close the connections of threads that have ended and, between steps, of those that wait in a pool for work."""
    for holder in _holders.copy():
        if not holder.in_operation and holder.lock.acquire(blocking=False):
            try:
                if not holder.thread.is_alive() or (not _running_steps and _waits_in_a_pool(holder)):
                    holder.end()
            finally:
                holder.lock.release()


def _waits_in_a_pool(holder: _Holder) -> bool:
    """Closing a connection under a thread that is running anyone's code could break a query."""
    if holder.thread in (threading.main_thread(), threading.current_thread()):
        return False
    return all(frame.f_globals.get("__name__") in _POOL_MODULES for frame in holder.stack())


@contextmanager
def operation(*, is_step: bool) -> Iterator[None]:
    """Around the body of a step or context. One that waits for its branches must hold no slot that they need."""
    release()
    outer, _thread.in_operation = _thread.in_operation, True
    if is_step:
        _running_steps.add(threading.get_ident())
    elif _thread.holder:
        _thread.holder.give_slot_back()  # its transaction goes on without one
    try:
        yield
    finally:
        _thread.in_operation = outer
        _running_steps.discard(threading.get_ident())
        release()
        release_other_threads()


def _forget_in_child() -> None:
    """A process that a step forks has no worker to ask, and none of the threads that held these locks."""
    global _slots, _reading_frames
    _reading_frames = threading.Lock()
    for holder in _holders:
        for use in holder.uses.values():
            use.end()
    _holders.clear()
    _slots = _thread.holder = None


os.register_at_fork(after_in_child=_forget_in_child)
