"""Stored results: JSON that keeps Python's types. Reading one imports nothing and builds only the kinds listed here.

A value that JSON holds exactly is itself, and any other is a list whose first item says what it is.
"""

import base64
import dataclasses
import json
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import reduce
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from django.apps import apps
from django.core.exceptions import ObjectDoesNotExist
from django.db.models import Model
from pydantic import BaseModel

from executions import limits
from executions.idempotency.scopes import module_name


class Unsupported(Exception):
    """The message names types, never values: it is stored and shown."""


def _clock(moment: datetime | time) -> list[Any]:
    return [moment.replace(tzinfo=None).isoformat(), moment.tzinfo, moment.fold]


def _pairs(mapping: dict[Any, Any]) -> list[Any]:
    return [part for pair in mapping.items() for part in pair]


def _mapping(parts: tuple[Any, ...]) -> dict[Any, Any]:
    return dict(zip(parts[::2], parts[1::2], strict=True))


# type: (take it apart, put it together)
_TYPES: dict[type, tuple[Callable[[Any], Any], Callable[..., Any]]] = {
    list: (list, lambda *items: list(items)),
    tuple: (list, lambda *items: items),
    set: (list, lambda *items: set(items)),
    frozenset: (list, lambda *items: frozenset(items)),
    deque: (lambda items: [items.maxlen, *items], lambda maxlen, *items: deque(items, maxlen)),
    dict: (_pairs, lambda *parts: _mapping(parts)),
    OrderedDict: (_pairs, lambda *parts: OrderedDict(_mapping(parts))),
    Counter: (_pairs, lambda *parts: Counter(_mapping(parts))),
    bytes: (lambda data: [base64.b64encode(data).decode()], base64.b64decode),
    bytearray: (lambda data: [bytes(data)], bytearray),
    complex: (lambda number: [number.real, number.imag], complex),
    datetime: (_clock, lambda text, zone, fold: datetime.fromisoformat(text).replace(tzinfo=zone, fold=fold)),
    time: (_clock, lambda text, zone, fold: time.fromisoformat(text).replace(tzinfo=zone, fold=fold)),
    date: (lambda day: [day.isoformat()], date.fromisoformat),
    timedelta: (lambda span: [span.days, span.seconds, span.microseconds], timedelta),
    timezone: (lambda zone: [zone.utcoffset(None)], timezone),
    ZoneInfo: (lambda zone: [zone.key], ZoneInfo),
    **{kind: (lambda value: [str(value)], kind) for kind in (Decimal, Fraction, UUID, type(Path()))},
}
_BUILDERS = {kind.__name__: build for kind, (_, build) in _TYPES.items()}


def write(value: Any) -> str:
    try:
        text = json.dumps(_encode(value), separators=(",", ":"))
    except Unsupported:
        raise
    except Exception as error:  # whatever goes wrong, the work must still be recorded as done
        raise Unsupported(f"writing it raised {type(error).__name__}") from None
    if len(text) > limits.RESULT_BYTES:
        raise Unsupported(f"it is {len(text):,} bytes, and the limit is {limits.RESULT_BYTES:,}")
    return text


def _encode(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is dict and all(type(name) is str for name in value):
        return {name: _encode(item) for name, item in value.items()}
    if isinstance(value, datetime | time) and type(value.tzinfo) not in (type(None), timezone, ZoneInfo):
        value = value.replace(tzinfo=timezone(value.utcoffset() or timedelta()))  # as boto3's and pytz's zones
    if kind in _TYPES:
        return [kind.__name__, *map(_encode, _TYPES[kind][0](value))]
    if isinstance(value, Model) and value.pk is not None:
        return ["row", value._meta.label, value._state.db, _encode(value.pk)]
    state = _encode(_state(value))
    name = f"{module_name(kind.__module__)}:{kind.__qualname__}"
    if _find_class(name) is not kind:
        raise Unsupported(f"the class {kind.__qualname__} is not defined at the top of a module")
    return ["object", name, state]


def _state(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, BaseModel):
        return [sorted(value.model_fields_set), dict(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(value)
    raise Unsupported(f"the type {type(value).__qualname__} is not supported; return plain data, such as a dict")


def read(text: str) -> Any:
    try:
        return _decode(json.loads(text))
    except (ObjectDoesNotExist, LookupError, TypeError, ValueError, AttributeError) as error:
        raise Unsupported(f"{type(error).__name__}: {error}".rstrip(".")) from None


def _decode(written: Any) -> Any:
    if isinstance(written, dict):
        return {name: _decode(item) for name, item in written.items()}
    if not isinstance(written, list):
        return written
    tag, parts = written[0], [_decode(part) for part in written[1:]]
    if tag == "row":
        return apps.get_model(parts[0])._base_manager.using(parts[1]).get(pk=parts[2])
    return _build(*parts) if tag == "object" else _BUILDERS[tag](*parts)


def _build(name: str, state: Any) -> Any:
    kind: Any = _find_class(name)
    if kind is None:
        raise Unsupported(f"this process has not imported the class {name}")
    if issubclass(kind, Enum):
        return kind(state)
    if issubclass(kind, BaseModel):
        return kind.model_construct(set(state[0]), **state[1])
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return kind._make(state)
    value = object.__new__(kind)
    for field in dataclasses.fields(kind):
        object.__setattr__(value, field.name, state[field.name])  # frozen ones too, and without __post_init__
    return value


def _find_class(name: str) -> type | None:
    module, _, path = name.partition(":")
    loaded = sys.modules.get("__main__" if module == module_name("__main__") else module)
    found = reduce(lambda owner, part: getattr(owner, part, None), path.split("."), loaded)
    return found if isinstance(found, type) else None
