"""The execution that this process is invoking, so that erasing it finds the keys that it took.

A sandbox runs one invocation at a time. A context variable would not reach the threads that a handler starts.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NoReturn
from uuid import UUID

execution_id: UUID | None = None
# The running step, if it is an undo or has one: the idempotency keys that it takes are released when it is reversed.
step_id: ContextVar[str] = ContextVar("durable_reversible_step", default="")
# Set while a handler is replayed dry, when no idempotency key may be taken. Calling it ends that replay.
end_dry_replay: Callable[[], NoReturn] | None = None


@contextmanager
def invoking(invoked: UUID) -> Iterator[None]:
    global execution_id
    execution_id = invoked
    try:
        yield
    finally:
        execution_id = None
