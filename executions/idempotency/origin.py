"""The step that takes an idempotency key. Which execution takes it is told by executions/invoking.py."""

from contextvars import ContextVar

# The running step, if it is an undo or has one: the idempotency keys that it takes are released when it is reversed.
step_id: ContextVar[str] = ContextVar("durable_reversible_step", default="")
