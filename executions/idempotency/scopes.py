"""The scope of an `@idempotent` function: the name that its idempotency keys belong to.

Two callables with one scope would return each other's results. So the function's own name is the default only where
nothing but the arguments can make one call differ from another.
"""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Scope = str | Callable[[Any], str] | None
_LONGEST = 300
_MAIN = ("__main__", "__mp_main__")


def module_name(name: str) -> str:
    """The same whether the module was imported, run as a script, or started by multiprocessing."""
    if name not in _MAIN:
        return name
    main = sys.modules.get(name)
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return Path(getattr(main, "__file__", "__main__")).stem


def finder(function: Callable[..., Any], scope: Scope, argument: str | None) -> Callable[[inspect.BoundArguments], str]:
    """Checks the `scope` option, and returns what gives the scope of a call."""
    if not callable(scope):
        name = _checked(_default(function, argument) if scope is None else scope)
        return lambda call: name
    if inspect.ismethod(function):
        return lambda call: _checked(scope(function.__self__))
    if not _is_method(function, argument):
        raise TypeError("@idempotent: scope can be a function of `self` only on a method. Pass text here.")
    return lambda call: _checked(scope(call.args[0]))


def _checked(name: object) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= _LONGEST and name.isprintable()):
        raise ValueError(f"@idempotent: scope must be 1 to {_LONGEST} printable characters, not {name!r:.100}.")
    return name


def _default(function: Callable[..., Any], argument: str | None) -> str:
    name = getattr(function, "__qualname__", "<lambda>")
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    is_bare_wrapper = "<locals>" in name and kinds == [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]
    if name.endswith("<lambda>") or is_bare_wrapper:
        raise TypeError(
            f"@idempotent cannot tell {name} from other functions, so their keys would mix. Put it directly above "
            "the `def`, beneath decorators such as @durable_step, or pass scope='a-name'."
        )
    scope = f"{module_name(function.__module__)}.{name}"
    keeping = f'scope="{scope}", which also keeps the idempotency keys that are already stored'
    if inspect.ismethod(function) or _is_method(function, argument):
        raise TypeError(
            f"@idempotent needs a scope on the method {name}, or one object would return another's results. If each "
            f'object does its own work, name it: scope=lambda self: f"{scope}:{{self.name}}". If all do the same '
            f"work, pass {keeping}."
        )
    if captured := _captured(function):
        raise TypeError(
            f"@idempotent needs a scope on {name}, which takes {', '.join(captured)} from the function around it, or "
            f"one copy would return another's results. If each copy does its own work, name it: scope=f\"{scope}:"
            f'{{{captured[0]}}}". If all do the same work, pass {keeping}.'
        )
    return scope


def _is_method(function: Callable[..., Any], argument: str | None) -> bool:
    """It is not yet bound, so only its first parameter can tell it from a static method."""
    owner = getattr(function, "__qualname__", "").rpartition(".")[0]
    first = next(iter(inspect.signature(function).parameters), None)
    in_a_class = bool(owner) and not owner.endswith("<locals>")
    return in_a_class and (first in ("self", "cls") or argument not in (None, first))


def _captured(function: Callable[..., Any]) -> list[str]:
    """The variables through which a factory can make its functions differ: closures, and default values."""
    inner = inspect.unwrap(function)
    if not inspect.isfunction(inner) or "<locals>" not in inner.__qualname__:
        return []
    parameters = inspect.signature(inner).parameters.values()
    defaults = [each.name for each in parameters if each.default is not each.empty and each.default is not None]
    return [name for name in inner.__code__.co_freevars if name != inner.__name__] + defaults
