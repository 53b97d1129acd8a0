"""Inside a shared sandbox: a thread for each invocation. worker/sharing.py has the worker's side."""

import contextvars
import ctypes
import gc
import os
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn

import psutil

from executions import invoking
from executions.database.connections import EngineConnections
from executions.database.rows import build
from executions.engine.checkpoints import invocation
from executions.engine.ending import Outcome
from executions.errors import StaleToken
from executions.handlers import Handler
from executions.handlers.identity import origins
from executions.handlers.sdk import convert
from executions.models import Execution
from executions.worker import invoke, memory, whole_lines

_M_ARENA_MAX = -8
# Every thread that waits for the interpreter's lock wakes this often. Python's 5 ms is meant for a few threads.
_SWITCH_SECONDS = 0.02
# An invocation's objects live for seconds, so Python's usual 700 would have each of them examined in every generation.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def prepare(handler: Handler) -> None:
    """Before the process starts its threads."""
    invoking.share_process()
    whole_lines.install()
    origins.of_handler(handler)  # or each of the first invocations would read the function's source for itself
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # glibc gives threads up to eight heaps for each core. Ours take turns under the interpreter's lock, and need one.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


class SharedSandbox:
    def __init__(
        self,
        handler: Handler,
        database: EngineConnections,
        send: Callable[..., None],
        draining: Callable[[], bool],
        terminated: threading.Event,
    ) -> None:
        self._handler, self._database, self._send = handler, database, send
        self._draining, self._terminated = draining, terminated
        self._threads = ThreadPoolExecutor(max_workers=sys.maxsize, thread_name_prefix="durable-invocation")
        self._culprits: set[str | None] = set()  # the tokens of invocations that have timed out or been killed
        self._is_full = False
        self._process = psutil.Process()
        # The other half is left for the invocations that are already here to grow into.
        self._full_at = (self._process.memory_info().rss + memory.limit_bytes()) // 2

    def serve(self, receive: Callable[[], Any]) -> NoReturn:
        while True:
            match receive():
                case ("run", rows):
                    self._start([build(Execution, row) for row in rows])
                case ("halt", tokens):
                    self._culprits.update(tokens)
                    self._send("halting")

    def _start(self, batch: list[Execution]) -> None:
        self._is_full |= self._process.memory_info().rss > self._full_at
        for claimed in batch:
            ends_batch_of = len(batch) if claimed is batch[-1] else 0
            try:
                self._threads.submit(contextvars.Context().run, self._run, claimed, ends_batch_of)
            except RuntimeError:  # the system allows no more threads, so it waits for one that is busy
                self._is_full = True

    def _must_suspend(self) -> bool:
        return bool(self._culprits) or self._draining()

    def _run(self, claimed: Execution, ends_batch_of: int) -> None:
        try:
            if ends_batch_of:
                # In its turn for a connection, so that the worker sends more only as fast as the others are served.
                self._database.call(lambda: self._send("started", ends_batch_of, self._is_full))
            self._invoke(claimed)
        except BaseException:  # the worker must learn that this invocation is over, and now only an exit tells it
            traceback.print_exc()
            os._exit(1)

    def _invoke(self, claimed: Execution) -> None:
        returned = False

        def on_return() -> None:
            nonlocal returned
            whole_lines.flush()
            if claimed.token in self._culprits:
                raise StaleToken  # the worker writes how it ended, once the process is dead
            returned = True
            self._send("returned", claimed.token)

        try:
            invoke.run(claimed, self._handler, self._database, self._must_suspend, on_return)
        except BaseException as error:  # it would end an isolated sandbox, but is no reason to end the others here
            traceback.print_exc()
            crash = Outcome("CRASHED", error=convert.error_object(error))
            self._database.retry_on_outage(partial(invocation.close, claimed, crash))
        if returned or claimed.token not in self._culprits:
            # Python seldom gives memory back, so a sandbox that has once been full is replaced.
            self._send("done", claimed.token, self._terminated.is_set() or self._is_full, 0)
