"""What `@idempotent` needs to know about a function: a name that lasts, and which argument is the event."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aws_durable_execution_sdk_python.types import OperationContext
from celery import Task

from executions.engine.key_expressions import plain

_MAIN = ("__main__", "__mp_main__")


def module_name(name: str) -> str:
    """The same whether the module was imported, run as a script, or started by multiprocessing."""
    if name not in _MAIN:
        return name
    main = sys.modules.get(name)
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return Path(getattr(main, "__file__", "__main__")).stem


def default_scope(function: Callable[..., Any]) -> str:
    name = getattr(function, "__qualname__", "<lambda>")
    parameters = inspect.signature(function).parameters.values()
    is_bare_wrapper = "<locals>" in name and [p.kind for p in parameters] == [
        inspect.Parameter.VAR_POSITIONAL,
        inspect.Parameter.VAR_KEYWORD,
    ]
    if name.endswith("<lambda>") or is_bare_wrapper:
        raise TypeError(
            f"@idempotent cannot tell {name} from other functions, so their keys would mix. Put it directly above "
            "the `def`, beneath decorators such as @durable_step, or pass scope='a-name'."
        )
    return f"{module_name(function.__module__)}.{name}"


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
