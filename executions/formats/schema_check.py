"""Checking a value against a JSON Schema, in exact decimals and within a limit of processor time.

A pattern can take for ever, and so can references that branch. Python cannot interrupt a thread that is matching a
pattern, so this module runs as a process of its own: see `engine/schema_checkers.py`. It reads `[schema, value]` from
each line of its input, and answers each with a line that holds the problems by top-level field.
"""

import json
import signal
import sys
from collections.abc import Hashable, Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import islice
from typing import Any, NoReturn

import jsonschema
from jsonschema import ValidationError, validators
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable

from executions.formats import schema_messages, typed_json

PROCESSOR_SECONDS = 2
_MOST_ERRORS = 100
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")


class _TooSlow(BaseException):
    """Not an Exception, which a format's check would take for an invalid value."""

    field = ""


def _multiple_of(validator: Any, step: int | Decimal, value: Any, _: Any) -> Iterator[ValidationError]:
    if validator.is_type(value, "number") and Fraction(value) % Fraction(step):
        yield ValidationError("not a multiple")


def _decimal(validator: Any, _: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    """A Decimal that is sent as text has the same bounds as one that is sent as a number."""
    if not isinstance(value, str):
        return
    number = Decimal("NaN")
    with suppress(ArithmeticError):
        number = Decimal(value)
    if number.is_finite():
        yield from validator.descend(number, {keyword: schema[keyword] for keyword in _BOUNDS if keyword in schema})
    else:
        yield ValidationError("not a number")


def _pydantic_formats() -> jsonschema.FormatChecker:
    """A start must accept every spelling that the handler's class does."""
    checker = jsonschema.FormatChecker(["email", "ipv4", "ipv6"])
    formats: dict[str, Any] = {
        "date-time": core_schema.datetime_schema(),
        "date": core_schema.date_schema(),
        "time": core_schema.time_schema(),
        "duration": core_schema.timedelta_schema(),
        "uri": core_schema.url_schema(),
        **dict.fromkeys(("uuid", *(f"uuid{version}" for version in range(1, 9))), core_schema.uuid_schema()),
    }
    for name, schema in formats.items():
        checker.checks(name)(partial(_is_read_by, SchemaValidator(schema)))
    return checker


def _is_read_by(reader: SchemaValidator, value: Any) -> bool:
    return not isinstance(value, str) or reader.isinstance_python(value)


_PYDANTIC_FORMATS = _pydantic_formats()


def _unique_items(validator: Any, wanted: bool, value: Any, _: Any) -> Iterator[ValidationError]:
    """The library compares every pair of objects."""
    if wanted and validator.is_type(value, "array") and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("not unique")


def _hashable(value: Any) -> Hashable:
    """Equal for values that JSON Schema calls equal: 1 and 1.0, but not 1 and true."""
    if isinstance(value, dict):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value


def _register_exact(dialect: Any) -> None:
    """The library chooses a dialect afresh wherever it meets `$schema`, so ours must take the place of its own."""

    def properties(validator: Any, parts: dict[str, Any], value: Any, schema: Any) -> Iterator[ValidationError]:
        for name, part in parts.items():
            try:
                yield from dialect.VALIDATORS["properties"](validator, {name: part}, value, schema)
            except _TooSlow as interruption:
                interruption.field = name
                raise

    def is_integer(_: Any, value: Any) -> bool:
        # The dialects differ on whether 1.0 is an integer.
        is_whole = isinstance(value, Decimal) and value == value.to_integral_value()
        return dialect.TYPE_CHECKER.is_type(1.0 if is_whole else value, "integer")

    ours = {"properties": properties, "uniqueItems": _unique_items}
    ours |= dict.fromkeys(("multipleOf", "divisibleBy"), _multiple_of)
    keywords = {keyword: check for keyword, check in ours.items() if keyword in dialect.VALIDATORS}
    keywords[typed_json.DECIMAL] = _decimal
    validators.extend(dialect, keywords, dialect.__name__, dialect.TYPE_CHECKER.redefine("integer", is_integer))


def _problems(schema: Any, value: Any) -> dict[str, str]:
    newest = validators.validator_for(jsonschema.Draft202012Validator.META_SCHEMA)
    dialect = validators.validator_for(schema, default=newest)
    formats = (
        _PYDANTIC_FORMATS if isinstance(schema, dict) and typed_json.PYDANTIC in schema else dialect.FORMAT_CHECKER
    )
    # With an empty registry a `$ref` can point inside the schema only: nothing is fetched.
    validator = dialect(schema, registry=Registry(), format_checker=formats)
    return schema_messages.by_field(islice(validator.iter_errors(value), _MOST_ERRORS))


def _give_up(*_: Any) -> NoReturn:
    raise _TooSlow


def _problems_in_time(schema: Any, value: Any) -> dict[str, str]:
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, PROCESSOR_SECONDS)
        # This one has no handler, so it ends the process even inside C code that looks for no signal.
        signal.setitimer(signal.ITIMER_PROF, 2 * PROCESSOR_SECONDS)
        try:
            return _problems(schema, value)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.setitimer(signal.ITIMER_PROF, 0)
    except _TooSlow as interruption:
        return {interruption.field: schema_messages.TOO_SLOW}
    except Unresolvable as error:
        return {"": f"This cannot be checked: the schema refers to {error.ref!r}, which it does not contain."}
    except RecursionError:
        return {"": "This cannot be checked: it is nested too deeply, or the schema refers to itself without end."}
    except Exception as error:
        # `request_approval` checks a schema, but not the parts of it that only a `$ref` leads to.
        return {"": f"This cannot be checked: the schema is faulty ({str(error)[:200]})."}


def main() -> None:
    for draft in ("3", "4", "6", "7", "201909", "202012"):
        _register_exact(getattr(jsonschema, f"Draft{draft}Validator"))
    signal.signal(signal.SIGVTALRM, _give_up)
    for line in sys.stdin.buffer:
        print(json.dumps(_problems_in_time(*json.loads(line, parse_float=Decimal))), flush=True)


if __name__ == "__main__":
    main()
