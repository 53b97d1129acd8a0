"""The step that the current thread is running."""

import hashlib
from contextvars import ContextVar
from typing import NamedTuple
from uuid import UUID


class Step(NamedTuple):
    execution_id: UUID
    operation_id: str
    generation: int
    attempt: int


current: ContextVar[Step | None] = ContextVar("durable_step", default=None)


def step_token() -> str:
    """A token to pass on as a `clientToken`, so that another service can tell a repeat of this step from new work.

    It is the same across the step's attempts, replays and an operator's retry. It differs for every other step, and
    for a deliberate re-run of a step that had succeeded.
    """
    if (step := current.get()) is None:
        raise RuntimeError("step_token() works only inside a step, on the step's own thread.")
    digest = hashlib.sha256(f"{step.execution_id}/{step.operation_id}/{step.generation}".encode()).digest()
    return str(UUID(bytes=digest[:16], version=4))
