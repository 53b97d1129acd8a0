"""The step that takes an idempotency key. Which execution takes it is told by executions/invoking.py."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import NoReturn

# The running step, if it is an undo or has one: the idempotency keys that it takes are released when it is reversed.
step_id: ContextVar[str] = ContextVar("durable_reversible_step", default="")
end_dry_replay: Callable[[], NoReturn] | None = None
