"""What `@idempotent` needs to know about a function: whether it can be guarded, and which argument is the event."""

import inspect
from collections.abc import Callable
from typing import Any

from aws_durable_execution_sdk_python.types import OperationContext
from celery import Task

from executions.engine.starting.key_expressions import plain


def check(function: Callable[..., Any], argument: str | None) -> None:
    if type(function).__module__.startswith("celery.") or isinstance(function, Task | classmethod | staticmethod):
        raise TypeError("Put @idempotent directly above the `def`, beneath @app.task, @classmethod or @staticmethod.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("@idempotent cannot guard a generator, whose work happens after the call has returned.")
    if argument is not None and argument not in inspect.signature(function).parameters:
        raise TypeError(f"@idempotent: the function has no argument named {argument!r}.")


def event_of(call: inspect.BoundArguments, argument: str | None) -> Any:
    """The named argument, or the first that is not `self`, `cls`, a bound Celery task or a step's context."""
    call.apply_defaults()
    if argument is not None:
        return plain(call.arguments[argument])
    for name, given in call.arguments.items():
        is_spread = call.signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
        for value in given if is_spread else [given]:
            if name not in ("self", "cls") and not isinstance(value, Task | OperationContext):
                return plain(value)
    return None


def has_durable_context(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """Then the function is a handler or a part of one, whose operations a dry replay is there to check."""
    return any(hasattr(type(value), "create_child_context") for value in (*arguments, *keywords.values()))
