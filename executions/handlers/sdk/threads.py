"""The SDK starts two threads for every invocation, which costs as much as two checkpoints. Ours start none."""

import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

_ours = contextvars.ContextVar("durable_invocation", default=False)
# A sandbox needs one of these threads. Only tests run invocations side by side in a process.
_background = ThreadPoolExecutor(max_workers=64, thread_name_prefix="durable-checkpoints")


@contextmanager
def reused() -> Iterator[None]:
    reset = _ours.set(True)
    try:
        yield
    finally:
        _ours.reset(reset)


def create_executor(**options: Any) -> Executor:
    return _Reusing() if _ours.get() else ThreadPoolExecutor(**options)


class _Reusing(Executor):
    """The SDK submits the handler and waits for it; the handler's thread submits the checkpoint loop."""

    _handler_submitted = False

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        if self._handler_submitted:
            return _background.submit(function, *arguments, **options)
        self._handler_submitted = True
        done: Future[Any] = Future()
        # An empty context, as a new thread would have, so that one execution's variables do not reach the next.
        done.set_result(contextvars.Context().run(function, *arguments, **options))
        return done
