"""A DurableContext that also takes `step(lambda: ...)`, `wait(3600)` and `wait_for_callback(lambda id: ...)`."""

import functools
import inspect
import math
from collections.abc import Callable
from datetime import timedelta
from types import FunctionType
from typing import Any

from aws_durable_execution_sdk_python import DurableContext, durable_execution
from aws_durable_execution_sdk_python.config import Duration, WaitForCallbackConfig


def durable_handler(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(function)
    def handler(event: Any, context: DurableContext) -> Any:
        context.__class__ = _with_short_forms(type(context))
        return function(event, context)

    return durable_execution(handler)


@functools.cache
def _with_short_forms(base: type[DurableContext]) -> type[DurableContext]:
    return type("DurableContext", (_ShortForms, base), {})


class _ShortForms(DurableContext):
    def create_child_context(self, operation_id: str, *, is_virtual: bool = False) -> DurableContext:
        child = super().create_child_context(operation_id, is_virtual=is_virtual)
        child.__class__ = type(self)
        return child

    def step(self, func: Any, name: str | None = None, config: Any = None) -> Any:
        return super().step(_taking_context(func, after=0), self._resolve_step_name(name, func), config)

    def wait(self, duration: Any, name: str | None = None) -> None:
        super().wait(_duration(duration), name)

    def wait_for_callback(self, submitter: Any, name: str | None = None, config: Any = None) -> Any:
        name = self._resolve_step_name(name, submitter)
        return super().wait_for_callback(_taking_context(submitter, after=1), name, config)


def _duration(value: Any) -> Duration:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    # Rounded up: a wait may end late, never early.
    return Duration(math.ceil(seconds)) if isinstance(seconds, int | float) else value


def callback_timeout(timeout: int | timedelta | None) -> WaitForCallbackConfig:
    return WaitForCallbackConfig(timeout=_duration(timeout or 0))


def _taking_context(function: Callable[..., Any], after: int) -> Callable[..., Any]:
    """The SDK passes a context after the first `after` arguments. Drop it if the function has no place for it."""
    return function if _wants(function, after + 1) else lambda *arguments: function(*arguments[:after])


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
