"""The input of a function whose event is annotated with a class: its check at the start, and its defaults."""

from collections.abc import Iterable
from typing import Any

from executions.database import sql
from executions.engine import functions, schema_checkers, store
from executions.formats import payloads, schema_messages, typed_json
from executions.formats.schema_messages import SchemaMismatch
from executions.models import Event, FunctionVersion

DEFAULTS = "input_defaults"  # in the details of ExecutionStarted, from the first invocation that converts the input
# Above this size a valid input can outlast the check. Below it, only one that makes a pattern backtrack can.
_LARGE_CHARS = 100_000
Defaults = dict[tuple[str | int, ...], Any]


class InvalidInput(SchemaMismatch):
    lambda_name = "InvalidRequestContentException"


def check(version: FunctionVersion, event: Any) -> None:
    """What cannot be checked in time is let through. The class itself checks it again before the handler runs."""
    if version.input_schema is None:
        return
    try:
        problems = schema_checkers.problems(version.input_schema, event)
    except schema_checkers.Busy:
        return
    if schema_messages.TOO_SLOW in problems.values() and len(payloads.dump(event)) > _LARGE_CHARS:
        return
    if problems:
        raise InvalidInput(f"The input does not fit the function {version.function_id!r}.", problems)


def check_decimals(function: str, places: Iterable[Iterable[str | None]]) -> None:
    """`places` are those where a Python caller's input holds a Decimal."""
    if places:
        typed_json.check_decimals(places, functions.resolve(function).input_schema)


def recorded_defaults(started: Event) -> Defaults | None:
    """None if the input has never been converted."""
    recorded = (started.details or {}).get(DEFAULTS)
    return None if recorded is None else {tuple(path): value for path, value in recorded}


def record_defaults(started: Event, defaults: Defaults) -> Defaults:
    """Returns those that count: the first to be written, even by an invocation that has since lost its lease."""
    with sql.atomic():
        stored = store.first_event(store.execution(started.execution_id, lock=True))
        if (earlier := recorded_defaults(stored)) is not None:
            return earlier
        details = (stored.details or {}) | {DEFAULTS: list(defaults.items())}
        Event.objects.filter(execution_id=started.execution_id, number=1).update(details=details)
    return defaults
