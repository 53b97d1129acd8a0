"""The SDK's threads.

It starts two for every invocation, which costs as much as two checkpoints. Ours start none. Those that it starts for
the branches of a map or parallel are told which invocation they serve.
"""

import contextvars
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from aws_durable_execution_sdk_python.concurrency import executor as sdk_concurrency

from executions import invoking
from executions.tracing import scopes

_ours = contextvars.ContextVar("durable_invocation", default=False)
# Only for the SDK's own checkpoint loop, which keeps its thread until the invocation ends. Ours needs none.
_background = ThreadPoolExecutor(max_workers=sys.maxsize, thread_name_prefix="durable-checkpoints")


@contextmanager
def reused() -> Iterator[None]:
    reset = _ours.set(True)
    try:
        yield
    finally:
        _ours.reset(reset)


def create_executor(**options: Any) -> Executor:
    return _Reusing() if _ours.get() else ThreadPoolExecutor(**options)


def _carrier() -> Callable[[], None]:
    """What tells another thread or context that it serves this one's invocation."""
    invocation, adopt_trace = invoking.current(), scopes.carrier()

    def adopt() -> None:
        invoking.adopt(invocation)
        adopt_trace()

    return adopt


def _create_branch_pool(**options: Any) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(initializer=_carrier(), **options)


sdk_concurrency.ThreadPoolExecutor = _create_branch_pool  # type: ignore[assignment,misc]


class _Reusing(Executor):
    """The SDK submits the handler and waits for it; the handler's thread submits the checkpoint loop."""

    _handler_submitted = False

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        # An empty context, as a new thread would have, so that one execution's variables do not reach the next.
        context = contextvars.Context()
        context.run(_carrier())
        if self._handler_submitted and not hasattr(function, "returns_at_once"):
            return _background.submit(context.run, function, *arguments, **options)
        self._handler_submitted = True
        done: Future[Any] = Future()
        done.set_result(context.run(function, *arguments, **options))
        return done
