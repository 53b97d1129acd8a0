"""How a @durable_function stores the results of steps and contexts: the SDK's format, with tags for more types.

What the SDK can store is stored as it does, unless that would lose the class. formats/values.py lists the tags.
"""

import dataclasses
import json
from collections.abc import Callable
from contextlib import suppress
from datetime import time, timedelta
from decimal import Context, Decimal
from enum import Enum
from typing import Any

from aws_durable_execution_sdk_python.concurrency.models import BatchResult
from aws_durable_execution_sdk_python.exceptions import SerDesError
from aws_durable_execution_sdk_python.serdes import TYPE_CODEC, SerDes, SerDesContext, TypeTag

from executions.formats.values import Tag
from executions.handlers import result_objects as objects
from executions.handlers.result_classes import ResultClasses, name_of

Envelope = dict[str, Any]
_PRIMITIVE_TAGS = {type(None): "n", str: "s", bool: "b", int: "i", float: "f"}
_BUILT_IN = (str, int, float, bytes, list, tuple, dict, BatchResult)
_compact_json = json.JSONEncoder(separators=(",", ":")).encode
_MICROSECOND = timedelta(microseconds=1)
_EXACT = Context(prec=28)  # the handler may have lowered its own thread's precision


class _UnknownType(SerDesError):
    pass


class Results(SerDes[Any]):
    def __init__(self, classes: ResultClasses, unreadable: Callable[[str, str, str], None]) -> None:
        """`unreadable` hears the operation's id, the text and the reason, before that is raised."""
        self._classes, self._unreadable = classes, unreadable

    def serialize(self, value: Any, serdes_context: SerDesContext) -> str:
        try:
            return _compact_json(value if _is_plain(value) else self._encode(value))
        except _UnknownType as error:
            raise SerDesError(str(error)) from None  # the SDK stores the error's class, and knows only its own

    def deserialize(self, data: str, serdes_context: SerDesContext) -> Any:
        try:
            return self._decode(json.loads(data))
        except Exception as error:
            self._unreadable(serdes_context.operation_id, data, str(error))
            raise

    # ---- writing

    def _encode(self, value: Any, in_object: bool = False) -> Envelope:
        kind = type(value)
        if tag := _PRIMITIVE_TAGS.get(kind):
            return {"t": tag, "v": value}
        # The SDK stores a named tuple, or an enum of strings, as its base type. That stays, if its class has no name.
        if isinstance(value, Enum) and (not isinstance(value, _BUILT_IN) or self._classes.can_find(kind)):
            return {"t": Tag.ENUM, "c": self._name(kind), "v": self._encode(value.value, True)}
        if isinstance(value, tuple) and objects.is_named_tuple(kind) and self._classes.can_find(kind):
            return {"t": Tag.NAMED_TUPLE, "c": name_of(kind), "v": self._members(zip(kind._fields, value, strict=True))}
        if isinstance(value, list | tuple):
            return {"t": "l" if isinstance(value, list) else "t", "v": [self._encode(v, in_object) for v in value]}
        if isinstance(value, dict):
            return self._encode_dict(value, in_object)
        if isinstance(value, BatchResult):
            return {"t": "br", "v": self._encode(value.to_dict())["v"]}
        if isinstance(value, set | frozenset):
            members = sorted((self._encode(member, True) for member in value), key=json.dumps)
            return {"t": Tag.SET if isinstance(value, set) else Tag.FROZENSET, "v": members}
        if isinstance(value, timedelta):
            seconds = Decimal(abs(value) // _MICROSECOND).scaleb(-6, _EXACT).normalize(_EXACT)
            return {"t": Tag.TIMEDELTA, "v": f"{'-' if value.days < 0 else ''}PT{seconds:f}S"}
        if isinstance(value, time):
            if value.tzinfo and value.utcoffset() is None:
                raise SerDesError(f"The time {value} would lose its zone, {value.tzinfo}. Return the zone's name too.")
            return {"t": Tag.TIME, "v": value.isoformat()}
        with suppress(SerDesError):
            scalar = TYPE_CODEC.encode(value)
            return {"t": scalar.tag, "v": scalar.value}
        return self._encode_object(value)

    def _encode_dict(self, value: dict[Any, Any], in_object: bool) -> Envelope:
        """The SDK turns numbers and other simple keys into strings, and handlers rely on that. Fields keep theirs."""
        if all(type(key) is str or not (in_object or self._needs_pairs(key)) for key in value):
            return {"t": "m", "v": {key: self._encode(member, in_object) for key, member in value.items()}}
        pairs = [[self._encode(key, True), self._encode(member, in_object)] for key, member in value.items()]
        return {"t": Tag.PAIRS, "v": pairs}

    def _needs_pairs(self, key: Any) -> bool:
        is_simple = key is None or isinstance(key, str | int | float)
        return not is_simple or (isinstance(key, Enum) and self._classes.can_find(type(key)))

    def _encode_object(self, value: Any) -> Envelope:
        kind: Any = value.__class__  # a lazy object, such as request.user, gives the class of what it stands for
        if objects.is_django_model(kind):
            raise SerDesError(
                f"{kind.__name__} is a Django model, and a replay would get a row that has changed since. "
                "Return its primary key, or the values that you need."
            )
        if objects.is_pydantic(kind):
            return self._encode_model(value)
        if not dataclasses.is_dataclass(kind):
            raise _UnknownType(f"Unsupported type: {kind}")
        fields = objects.dataclass_fields(value)
        envelope = {"t": Tag.DATACLASS, "c": self._name(kind), "v": self._members(fields.items())}
        if others := objects.other_attributes(value, fields):
            envelope["others"] = self._members(others.items())
        return envelope

    def _encode_model(self, value: Any) -> Envelope:
        kind, fields = objects.model_class(value), objects.model_fields(value)
        members = {name: self._encode_field(kind, name, member) for name, member in fields.items()}
        envelope = {"t": Tag.ROOT_MODEL if kind.__pydantic_root_model__ else Tag.MODEL, "c": self._name(kind)}
        if unset := sorted(fields.keys() - value.model_fields_set):
            return envelope | {"v": members, "unset": unset}
        return envelope | {"v": members}

    def _encode_field(self, kind: Any, name: str, member: Any) -> Envelope:
        try:
            return self._encode(member, True)
        except _UnknownType as error:
            with suppress(Exception):
                adapter = objects.field_adapter(kind, name)
                text = adapter.dump_json(member, warnings="error")
                if adapter.validate_json(text) == member:  # a secret is written as stars
                    return {"t": Tag.JSON, "v": json.loads(text)}
            raise SerDesError(f"{error}, in {kind.__qualname__}.{name}") from None

    def _members(self, members: Any) -> dict[str, Envelope]:
        return {name: self._encode(member, True) for name, member in members}

    def _name(self, kind: Any) -> str:
        if not self._classes.can_find(kind):
            raise SerDesError(
                f"A replay could not find the class {kind.__qualname__} by its name. Define it at the top of a module."
            )
        return name_of(kind)

    # ---- reading

    def _decode(self, stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        tag, inner = stored["t"], stored["v"]
        match tag:
            case "s" | "i" | "n" | "b":
                return inner
            case "m":
                return self._decode_members(inner)
            case "l":
                return [self._decode(member) for member in inner]
            case "t":
                return tuple([self._decode(member) for member in inner])
            case "br":
                return BatchResult.from_dict(self._decode_members(inner))
            case Tag.PAIRS:
                return {self._decode(key): self._decode(member) for key, member in inner}
            case Tag.SET | Tag.FROZENSET:
                return objects.build_set([self._decode(member) for member in inner], frozen=tag == Tag.FROZENSET)
            case Tag.TIMEDELTA:
                return int(Decimal(inner.replace("PT", "").removesuffix("S")).scaleb(6, _EXACT)) * _MICROSECOND
            case Tag.TIME:
                return time.fromisoformat(inner)
            case Tag.ENUM:
                return self._find(stored, lambda kind: issubclass(kind, Enum))(self._decode(inner))
            case Tag.NAMED_TUPLE | Tag.DATACLASS | Tag.MODEL | Tag.ROOT_MODEL:
                return self._decode_object(stored)
        return TYPE_CODEC.decode(TypeTag(tag), inner)

    def _decode_members(self, stored: dict[str, Any]) -> dict[str, Any]:
        return {name: self._decode(member) for name, member in stored.items()}

    def _decode_object(self, stored: Envelope) -> Any:
        """It goes by what the class is now, so a dataclass can become a Pydantic model while executions are live."""
        kind = self._find(stored, _has_fields)
        fields = {name: self._decode_field(kind, name, member) for name, member in stored["v"].items()}
        if objects.is_pydantic(kind):
            return objects.build_model(kind, fields, stored.get("unset", []))
        if objects.is_named_tuple(kind):
            return objects.build_named_tuple(kind, fields)
        return objects.build_dataclass(kind, fields, self._decode_members(stored.get("others", {})))

    def _decode_field(self, kind: Any, name: str, stored: Envelope) -> Any:
        if stored["t"] != Tag.JSON:
            return self._decode(stored)
        if objects.is_pydantic(kind) and name in kind.model_fields:
            return objects.field_adapter(kind, name).validate_json(json.dumps(stored["v"]))
        return stored["v"]

    def _find(self, stored: Envelope, is_expected: Callable[[type], bool]) -> Any:
        kind = self._classes.find(stored["c"])
        if kind is None or not is_expected(kind):
            module, _, name = stored["c"].partition(":")
            raise ValueError(f"the code has no class {name} of that kind in {module}. Import it in the handler's file")
        return kind


def _has_fields(kind: type) -> bool:
    return objects.is_pydantic(kind) or objects.is_named_tuple(kind) or dataclasses.is_dataclass(kind)


def _is_plain(value: Any) -> bool:
    if type(value) in _PRIMITIVE_TAGS:
        return True
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float) and not isinstance(value, Enum)
