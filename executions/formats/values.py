"""Payloads as the values that the handler saw, for pages and JSON replies."""

import json
from decimal import Decimal
from enum import StrEnum
from typing import Any

from executions.formats import payloads


class Tag(StrEnum):
    """The tags that a @durable_function adds to the SDK's. An envelope names its class, if it has one, under "c"."""

    DATACLASS = "dataclass"
    MODEL = "model"
    ROOT_MODEL = "root_model"
    NAMED_TUPLE = "named_tuple"
    ENUM = "enum"
    SET = "set"
    FROZENSET = "frozenset"
    PAIRS = "pairs"  # a dict whose keys are not all strings
    TIMEDELTA = "timedelta"
    TIME = "time"
    JSON = "json"  # a model's field, as Pydantic writes it


# The Python SDK's default serializer wraps each value as {"t": tag, "v": value}, unless all of it is plain.
_SCALAR_TAGS = {"n", "s", "i", "f", "b", "B", "u", "d", "dt", "D", Tag.TIMEDELTA, Tag.TIME, Tag.JSON}
_LIST_TAGS, _DICT_TAGS = {"l", "t", Tag.SET, Tag.FROZENSET}, {"m", "br", Tag.DATACLASS, Tag.MODEL}
_ENVELOPE_KEYS = {"t", "v", "c", "unset", "others"}


def of_text(payload: str | None) -> Any:
    """A value that `payloads.dump` can write: fractions are Decimal, and NaN and text that is not JSON are strings."""
    if payload is None:
        return None
    try:
        value = json.loads(payload, parse_float=Decimal, parse_constant=str)
    except (ValueError, ArithmeticError, RecursionError):
        return payload
    return payload if payloads.is_too_deep(payload) else value


def of_operation(kind: str, payload: str | None) -> Any:
    """The result of an operation of this type. Only steps and contexts go through the SDK's type envelopes."""
    value = of_text(payload)
    try:
        return _unwrap(value) if kind in ("STEP", "CONTEXT") else value
    except ValueError:
        return value


def of_event(event_type: str, payload: str | None) -> Any:
    return of_operation("STEP" if event_type.startswith(("Step", "Context")) else "", payload)


def _unwrap(value: Any) -> Any:
    if isinstance(value, dict) and _is_envelope(value):
        tag, inner = value["t"], value["v"]
        if tag in _SCALAR_TAGS:
            return inner
        if tag in _LIST_TAGS and isinstance(inner, list):
            return [_unwrap(item) for item in inner]
        if tag in _DICT_TAGS and isinstance(inner, dict):
            return {key: _unwrap(item) for key, item in inner.items()}
        if tag == Tag.ENUM:
            return _unwrap(inner)
        if tag == Tag.ROOT_MODEL and isinstance(inner, dict):
            return _unwrap(inner.get("root"))
        if tag == Tag.NAMED_TUPLE and isinstance(inner, dict):
            return [_unwrap(item) for item in inner.values()]
        if tag == Tag.PAIRS and isinstance(inner, list) and all(isinstance(pair, list) for pair in inner):
            return {_as_key(_unwrap(key)): _unwrap(item) for key, item in inner}
    raise ValueError("not an envelope")


def _is_envelope(value: dict[str, Any]) -> bool:
    has_only_its_keys = len(value) == 2 or ("c" in value and value.keys() <= _ENVELOPE_KEYS)
    return has_only_its_keys and "v" in value and isinstance(value.get("t"), str)


def _as_key(value: Any) -> str:
    return value if isinstance(value, str) else payloads.dump(value)


def as_step_result(value: Any) -> str:
    """A value from `payloads.parse`, written so that a step with the default serializer reads it back."""
    return payloads.dump(value if _is_plain(value) else _wrap(value))


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list) else not isinstance(value, dict)


def _wrap(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {"t": "m", "v": {key: _wrap(item) for key, item in value.items()}}
    if isinstance(value, list):
        return {"t": "l", "v": [_wrap(item) for item in value]}
    return {"t": {type(None): "n", str: "s", bool: "b", int: "i"}.get(type(value), "f"), "v": value}
