"""The event loop on which async steps run.

A process has one, because an async client belongs to the loop that first used it, and is shared by steps on many
threads and by later invocations.
"""

import asyncio
import contextvars
import inspect
import os
import sys
import threading
from collections.abc import Awaitable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from executions import invoking

_loop: asyncio.AbstractEventLoop | None = None
_starting = threading.Lock()
_tasks: set[asyncio.Task[None]] = set()  # the loop itself holds them weakly


def resolve(value: Any) -> Any:
    """The value or, if it is awaitable, its result. It is awaited with this thread's context variables."""
    if not inspect.isawaitable(value):
        return value
    outcome: Future[Any] = Future()
    _started().call_soon_threadsafe(_begin, value, outcome, context=contextvars.copy_context())
    return outcome.result()


def is_running_here() -> bool:
    """Whether this thread runs an event loop, ours or a step's own. Django refuses to use the database there."""
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


def _begin(awaitable: Awaitable[Any], outcome: Future[Any]) -> None:
    _tasks.add(task := asyncio.create_task(_await(awaitable, outcome)))
    task.add_done_callback(_tasks.discard)


async def _await(awaitable: Awaitable[Any], outcome: Future[Any]) -> None:
    try:
        outcome.set_result(await awaitable)
    except asyncio.CancelledError as cancelled:
        # It is no Exception, so it would crash the invocation where it should fail the attempt.
        error = RuntimeError("The step, or a task that it awaited, was cancelled.")
        error.__cause__ = cancelled
        outcome.set_exception(error)
    except BaseException as error:  # SystemExit too, which would stop the loop
        outcome.set_exception(error)


def _started() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            if invoking.is_shared:  # `asyncio.to_thread` would otherwise give all its invocations a handful of threads
                _loop.set_default_executor(ThreadPoolExecutor(max_workers=sys.maxsize))
            threading.Thread(target=_run, args=[_loop], name="durable-event-loop", daemon=True).start()
        return _loop


def _run(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that a step started can stop the loop, and every other async step would then wait for ever.
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt):
            continue


def _forget() -> None:
    """The loop's thread does not survive a fork."""
    global _loop, _starting
    _loop, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget)
