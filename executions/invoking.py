"""The invocation that the running code belongs to, so that its log lines and idempotency keys name the right execution.

A context variable carries it to the handler, its branches and its async steps. It does not reach a thread that a step
starts. In an isolated sandbox such a thread can only belong to the one invocation there; in a shared one, nothing says.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NoReturn
from uuid import UUID


@dataclass(eq=False)
class Current:
    execution_id: UUID | None
    # Set while the handler is replayed dry, when no idempotency key may be taken. Calling it ends that replay.
    end_dry_replay: Callable[[], NoReturn] | None = None
    failure: list[str] = field(default_factory=list)  # the stack trace of the error that the handler let through
    over: bool = False  # a task or thread may keep its context variables for longer than the invocation lasts


class UnknownExecution(RuntimeError):
    """In a shared sandbox, the code runs on a thread that belongs to no invocation."""


_current: ContextVar[Current | None] = ContextVar("durable_current_invocation", default=None)
_only: Current | None = None
is_shared = False


def share_process() -> None:
    global is_shared
    is_shared = True


@contextmanager
def as_if_shared() -> Iterator[None]:
    """For the engine that runs inside a test, so that code which a shared sandbox would refuse fails there too."""
    global is_shared
    before, is_shared = is_shared, True
    try:
        yield
    finally:
        is_shared = before


def current() -> Current | None:
    own = _current.get()
    return own if own and not own.over else _only


def execution_id() -> UUID | None:
    return own.execution_id if (own := current()) else None


def require() -> Current:
    """For code that must not guess. Outside a sandbox it belongs to no execution, and that is known."""
    if (own := current()) is None and is_shared:
        raise UnknownExecution(
            'This function has isolation="thread", and an idempotent function was called on a thread whose execution '
            "is unknown. Call it from the step itself, or pass the step's context on: "
            "pool.submit(contextvars.copy_context().run, function, argument)."
        )
    return own or Current(None)


def adopt(invocation: Current | None) -> None:
    """On a thread, or in a context, that serves only this invocation."""
    _current.set(invocation)


@contextmanager
def scope(invoked: UUID | None, end_dry_replay: Callable[[], NoReturn] | None = None) -> Iterator[Current]:
    global _only
    outer, own = _only, Current(invoked, end_dry_replay)
    reset = _current.set(own)
    if not is_shared:
        _only = own
    try:
        yield own
    finally:
        own.over = True
        _current.reset(reset)
        if _only is own:
            _only = outer if outer and not outer.over else None
