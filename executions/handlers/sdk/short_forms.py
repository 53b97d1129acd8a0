"""The arguments that a @durable_function may give where the SDK wants more: `lambda: ...`, `async def`, 3600."""

import inspect
import math
from collections.abc import Callable
from datetime import timedelta
from types import FunctionType
from typing import Any

from aws_durable_execution_sdk_python.config import Duration, WaitForCallbackConfig

from executions.handlers import event_loop


def duration(value: Any) -> Duration:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    # Rounded up: a wait may end late, never early.
    return Duration(math.ceil(seconds)) if isinstance(seconds, int | float) else value


def callback_timeout(timeout: int | timedelta | None) -> WaitForCallbackConfig:
    return WaitForCallbackConfig(timeout=duration(timeout or 0))


def as_step_body(function: Callable[..., Any], context_after: int = 0) -> Callable[..., Any]:
    """The SDK passes a context after this many arguments. It is dropped if the function has no place for it."""

    def body(*arguments: Any) -> Any:
        taken = arguments if _wants(function, context_after + 1) else arguments[:context_after]
        return event_loop.resolve(function(*taken))

    return body


def _wants(function: Callable[..., Any], count: int) -> bool:
    """A parameter with a default does not count, so that `lambda item=item: ...` keeps its item."""
    if type(function) is FunctionType and not function.__dict__:
        code = function.__code__
        required = code.co_argcount - len(function.__defaults__ or ())
        return required >= count or bool(code.co_flags & inspect.CO_VARARGS)
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # built-ins such as time.time have no signature
        return False
    required = sum(p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in parameters)
    return required >= count or any(p.kind is p.VAR_POSITIONAL for p in parameters)
