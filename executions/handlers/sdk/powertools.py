"""Replaying a handler that uses the idempotency utility of Powertools for AWS Lambda, whichever store it has.

Its decorators answer from their store without calling the function. That is no sign of changed code, and a dry replay
must leave the store as it is.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from executions import invoking
from executions.handlers.lambda_context import LambdaContext
from executions.handlers.sdk.context import TrackedContext

_MODULE = "aws_lambda_powertools.utilities.idempotency.base"


def adapt() -> None:
    """Does nothing unless the handler's code has imported the utility."""
    module = sys.modules.get(_MODULE)
    # Another invocation of a shared sandbox may be halfway through importing it.
    handler = getattr(module, "IdempotencyHandler", None)
    if handler and not hasattr(handle := handler.handle, "knows_replay"):
        handler.handle = _knowing_replay(handle, module)


def _knowing_replay(handle: Callable[..., Any], module: Any) -> Callable[..., Any]:
    @functools.wraps(handle)
    def handle_replay(call: Any, *arguments: Any, **options: Any) -> Any:
        given = [*(call.fn_args or ()), *(call.fn_kwargs or {}).values()]
        contexts = [value for value in given if isinstance(value, TrackedContext)]
        if end_dry_replay := invoking.require().end_dry_replay:
            if contexts or any(isinstance(value, LambdaContext) for value in given):
                return call.function(*call.fn_args, **call.fn_kwargs)  # its operations are what is being checked
            return _stored_result(call, module, end_dry_replay)
        function, ran = call.function, []

        def noting_that_it_ran(*arguments: Any, **options: Any) -> Any:
            ran.append(True)
            return function(*arguments, **options)

        call.function = noting_that_it_ran
        result = handle(call, *arguments, **options)
        for context in contexts:
            context.skipped_ahead |= not ran
        return result

    handle_replay.knows_replay = True  # type: ignore[attr-defined]
    return handle_replay


def _stored_result(call: Any, module: Any, end_dry_replay: Callable[[], Any]) -> Any:
    """Without one, the replay could go on only by doing the guarded work."""
    try:
        record = call.persistence_store.get_record(data=call.data)
    except module.IdempotencyItemNotFoundError:
        record = None
    return call._handle_for_status(record) if record and record.status == "COMPLETED" else end_dry_replay()
