"""Misuses of the SDK that it would let pass, or report obscurely. Each fails the execution with a way to mend it."""

import inspect
from types import FunctionType
from typing import Any

from aws_durable_execution_sdk_python import context as sdk_context
from aws_durable_execution_sdk_python.config import ParallelBranch
from aws_durable_execution_sdk_python.exceptions import SerDesError
from aws_durable_execution_sdk_python.lambda_service import OperationUpdate

from executions.errors import ErrorObject, error_object
from executions.handlers.identity import origins

_SERDES_ERROR = f"{SerDesError.__module__}.{SerDesError.__qualname__}"
_UNCALLED = tuple(
    decorator(print).__code__ for decorator in (sdk_context.durable_step, sdk_context.durable_with_child_context)
)
_ONLY_STEPS_AWAIT = (
    "It is an `async def` function, which only a @durable_function's step can await. Pass it to context.step there, "
    "or run it with asyncio.run(…) inside a step."
)
_NOT_STORED = "The step ran, but its result could not be stored. "


def inside_a_step(source: str) -> ErrorObject:
    return error_object(
        "Execution.NestedOperation",
        f"A durable operation was called inside a step, at {source}. Replay skips a finished step's body, so later "
        "operations would get the wrong results. Move it out of the step, or group both with run_in_child_context.",
    )


def wrong_context(source: str) -> ErrorObject:
    return error_object(
        "Execution.WrongContext",
        f"A durable operation was called at {source} on a context that is not the caller's own, so replay would give "
        "operations the wrong results. In a child context, a map item or a branch, use the context that it is given. "
        "To run operations side by side, use map or parallel and not threads of your own.",
    )


def not_called(function: Any) -> ErrorObject | None:
    """If an operation is given a decorated function where a call of it belongs. Known before anything is recorded."""
    return never_ran(function) if getattr(function, "__code__", None) in _UNCALLED else None


def never_ran(result: Any) -> ErrorObject | None:
    """If a step, an item or a context has returned work that is still to be done, in place of a result."""
    if inspect.iscoroutine(result):
        result.close()
        name, advice = result.__name__, _ONLY_STEPS_AWAIT
    elif type(result) is FunctionType and result.__code__.co_filename == sdk_context.__file__:
        name = getattr(origins.unwrap(result), "__name__", "A function")
        advice = (
            "Calling a function that has @durable_step or @durable_with_child_context only prepares it. Pass that call "
            f"to an operation, as in context.step({name}(…)), or in a map: "
            f"lambda context, item, index, items: context.step({name}(item))."
        )
    elif type(result) is ParallelBranch:
        name, advice = "A @durable_parallel_branch function", "Call it, and pass what it returns to context.parallel."
    else:
        return None
    return error_object("Execution.FunctionNotRun", f"{name} was never run. {advice}")


def explain_unserializable(sent: OperationUpdate) -> None:
    """The SDK raises from the same object, so the handler sees the message that a replay will.

    The type stays, because the SDK goes by it to raise SerDesError again.
    """
    if sent.error and sent.error.type == _SERDES_ERROR:
        object.__setattr__(sent.error, "message", f"{_NOT_STORED}{sent.error.message}")


def explain_too_large(error: ErrorObject) -> ErrorObject:
    return error | {"ErrorMessage": f"{_NOT_STORED}{error['ErrorMessage']}"}
