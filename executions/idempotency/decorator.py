"""`@idempotent`. docs/idempotency.md describes it."""

import asyncio
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar, cast

import jmespath
from django.db import connection
from jmespath.exceptions import JMESPathError

from executions import invoking
from executions.database.outages import reconnecting
from executions.engine.starting import key_expressions
from executions.idempotency import scopes, targets
from executions.idempotency.calls import Call
from executions.idempotency.claims import Claim

F = TypeVar("F", bound=Callable[..., Any])
_LONGEST_SECONDS = 2**31 - 1


def idempotent(
    key: str,
    *,
    expires_after: float | timedelta = timedelta(days=14),
    validate: str | Sequence[str] = (),
    atomic: bool = False,
    wait: float | timedelta | None = None,
    argument: str | None = None,
    scope: scopes.Scope = None,
) -> Callable[[F], F]:
    """Run the function once for each key. A duplicate gets the first call's result, waiting for it if need be.

    key: a JMESPath into the first argument, or into the one that `argument` names.
    expires_after: how long the key is kept once the work is done.
    validate: JMESPaths whose values must not differ in a duplicate.
    atomic: commit the key in one transaction with the function's ORM writes.
    wait: how long a duplicate waits for the first call before it raises KeyInProgress; by default, until that ends.
    scope: the name that the keys belong to; by default the function's module and name. A method or a closure
        must give one. On a method it may be a function of `self`.
    """
    if callable(key):
        raise TypeError('@idempotent needs a key: write @idempotent(key="message_id").')
    validated = (validate,) if isinstance(validate, str) else tuple(validate or ())
    for expression in (key, *validated):
        _check_expression(expression)
    lifetime = math.ceil(_seconds("expires_after", expires_after, lowest=1e-3))
    patience = None if wait is None else _seconds("wait", wait, lowest=0)
    if atomic and wait is not None:
        raise ValueError("@idempotent: with atomic=True a duplicate waits inside the database, so wait= has no effect.")

    def decorate(function: F) -> F:
        targets.check(function, argument)
        if atomic and inspect.iscoroutinefunction(function):
            raise TypeError("@idempotent(atomic=True) cannot guard `async def`: Django has no async transactions.")
        signature = inspect.signature(function)
        scope_of = scopes.finder(function, scope, argument)

        def call_for(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
            given = signature.bind(*arguments, **keywords)
            event = targets.event_of(given, argument)
            found = key_expressions.extract(key, event)
            fingerprints = {expression: key_expressions.fingerprint(expression, event) for expression in validated}
            return Call(Claim(scope_of(given), found, fingerprints, lifetime), patience)

        @functools.wraps(function)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            call = call_for(arguments, keywords)
            if end_replay := invoking.require().end_dry_replay:
                is_handler = targets.has_durable_context(arguments, keywords)
                return function(*arguments, **keywords) if is_handler else call.run_dry(end_replay)
            # In a caller's transaction the work's writes may yet be rolled back, and then the key must go with them.
            run = call.run_in_transaction if atomic or connection.in_atomic_block else call.run
            with reconnecting():
                return run(lambda: function(*arguments, **keywords))

        @functools.wraps(function)
        async def guarded_async(*arguments: Any, **keywords: Any) -> Any:
            call = call_for(arguments, keywords)
            if end_replay := invoking.require().end_dry_replay:
                return await asyncio.to_thread(call.run_dry, end_replay)
            return await call.run_async(lambda: function(*arguments, **keywords))

        return cast(F, guarded_async if inspect.iscoroutinefunction(function) else guarded)

    return decorate


def _check_expression(expression: str) -> None:
    try:
        jmespath.compile(expression)
    except (JMESPathError, TypeError):
        raise ValueError(f"@idempotent: {expression!r} is not a JMESPath expression.") from None


def _seconds(option: str, value: Any, lowest: float) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if type(seconds) not in (int, float) or not lowest <= seconds <= _LONGEST_SECONDS:
        raise ValueError(f"@idempotent: {option} must be a positive number of seconds or a timedelta, not {value!r}.")
    return float(seconds)
