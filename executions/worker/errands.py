"""A thread that does, in order, the jobs that would block the one that asks for them."""

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

from executions.database.outages import log_and_continue


class Errands:
    """Unlike an executor it starts its thread at once, since later the worker may be at its limit of threads."""

    def __init__(self, name: str, what: str) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._what = what
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def add(self, job: Callable[..., None], *arguments: Any) -> None:
        self._jobs.put(partial(job, *arguments))

    def wait(self) -> None:
        done = threading.Event()
        self.add(done.set)
        done.wait()

    def _run(self) -> None:
        while True:
            with log_and_continue(self._what):
                self._jobs.get()()
