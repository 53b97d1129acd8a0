"""Finding the user's own function in what an operation is given."""

import functools
import inspect
from types import FunctionType, MethodType
from typing import Any

from executions.handlers.plumbing import PLUMBING

# The variables in which the SDK's wrappers, and ours, hold the user's function.
_WRAPPED = ("func", "function", "submitter")
_MOST_WRAPPERS = 20


def unwrap(function: Any) -> FunctionType | None:
    """The user's own function inside partials, methods and wrappers."""
    for _ in range(_MOST_WRAPPERS):
        # By type, because isinstance() would make a lazy object load itself.
        if type(function) is functools.partial:
            function = function.func
        elif type(function) in (MethodType, staticmethod, classmethod):
            function = function.__func__
        elif type(function) is not FunctionType:
            if (function := inspect.getattr_static(function, "__wrapped__", None)) is None:
                return None
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif function.__code__.co_filename.startswith(PLUMBING):
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            function = next((cell.cell_contents for name, cell in cells if name in _WRAPPED), None)
        else:
            return function
    return None
