"""Dataclasses and Pydantic models as plain JSON, and the JSON Schema that describes one. Needs no Django set-up."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from executions.errors import InvalidPayload

# Our two additions to JSON Schema. The first marks a number that may also be written as text. The second, at the top,
# says that a `format` means what it does to Pydantic, for which a date-time needs no zone.
DECIMAL, PYDANTIC = "x-decimal", "x-pydantic"
Place = tuple[str | None, ...]  # the names that lead to a value; None stands for any item of a list


def is_record_class(kind: Any) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_validator__"))


def as_input(value: Any) -> Any:
    """The `default` of `json.dumps`, for JSON from which the same value can be built again."""
    return _readable(value, _plain(value, round_trip=True))


def as_result(value: Any) -> Any:
    """The `default` of `json.dumps`, for JSON that also holds a model's computed fields."""
    return _plain(value, round_trip=False)


def _plain(value: Any, *, round_trip: bool) -> Any:
    if not is_record_class(type(value)):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    import pydantic_core  # few handlers need it, and every sandbox would pay for it

    try:
        return pydantic_core.to_jsonable_python(value, by_alias=True, round_trip=round_trip)
    except pydantic_core.PydanticSerializationError as error:
        raise ValueError(f"the {type(value).__name__} holds a value that has no JSON form ({error})") from None


def _readable(value: Any, plain: Any) -> Any:
    """A model can write a field under one alias and read it under another. It would then silently get its default."""
    if hasattr(value, "get_secret_value") and plain == "**********":
        raise ValueError(f"it holds a {type(value).__name__}, which would arrive as asterisks")
    if getattr(value, "__pydantic_root_model__", False):
        return _readable(value.root, plain)
    if isinstance(plain, dict) and is_record_class(type(value)):
        names = {written: (name, read) for name, written, read in field_names(type(value))}
        fields = ((*names.get(written, (written, written)), item) for written, item in plain.items())
        return {read: _readable(getattr(value, name, None), item) for name, read, item in fields}
    if isinstance(plain, dict) and isinstance(value, dict) and len(plain) == len(value):
        return dict(zip(plain, map(_readable, value.values(), plain.values()), strict=True))
    if isinstance(plain, list) and isinstance(value, list | tuple | set | frozenset) and len(plain) == len(value):
        return list(map(_readable, value, plain))
    return plain


def field_names(kind: type) -> list[tuple[str, str, str]]:
    """Each field's name in Python, in the JSON that its class writes, and in the JSON that its class reads."""
    if (fields := getattr(kind, "model_fields", None) or getattr(kind, "__pydantic_fields__", None)) is None:
        return [(field.name,) * 3 for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    names = []
    for name, field in fields.items():
        aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
        read = next((alias for alias in aliases if isinstance(alias, str)), name)
        names.append((name, field.serialization_alias or name, read))
    return names


def without_records(value: Any, *, result: bool = False) -> Any:
    """For the SDK, which calls `json.dumps` itself. Any other value that JSON lacks is left for it to refuse."""
    found = False

    def convert(part: Any) -> Any:
        nonlocal found
        plain = as_result(part) if result else as_input(part)
        found = True
        return plain

    try:
        text = json.dumps(value, default=convert)
    except TypeError:
        if found:  # the SDK would blame the record
            raise
    return json.loads(text) if found else value


class Shapes:
    """The parts of a schema that may describe one value: several, where the schema has alternatives."""

    def __init__(self, root: Any, parts: list[Any] | None = None) -> None:
        self._root = root
        self._parts = list(self._expanded([root] if parts is None else parts))
        self._inner: dict[str | None, Shapes] = {}
        self.is_decimal = any(DECIMAL in part for part in self._parts)
        self.is_number = any(part.get("type") in ("number", "integer") for part in self._parts)

    def lacks(self, name: str) -> bool:
        """Whether this is a class that has no such field. A second alias or a validator may still read the name."""
        classes = [part for part in self._parts if "properties" in part]
        return bool(classes) and not any(
            any(inner is not None for inner in _inside(part, name)) for part in self._parts
        )

    def _expanded(self, pending: list[Any]) -> Iterator[dict[str, Any]]:
        seen = set()
        while pending:
            if isinstance(part := pending.pop(), dict) and id(part) not in seen:
                seen.add(id(part))
                yield part
                pending += [other for keyword in ("anyOf", "oneOf", "allOf") for other in part.get(keyword, ())]
                pending.append(self._root.get("$defs", {}).get(part.get("$ref", "").removeprefix("#/$defs/")))

    def inside(self, name: str | None) -> "Shapes":
        if not self._parts:
            return self
        if name not in self._inner:
            self._inner[name] = Shapes(self._root, [inner for part in self._parts for inner in _inside(part, name)])
        return self._inner[name]


def _inside(part: dict[str, Any], name: str | None) -> list[Any]:
    if name is None:
        return [part.get("items"), *part.get("prefixItems", ())]
    if name in part.get("properties", {}):
        return [part["properties"][name]]
    return [part.get("additionalProperties"), *part.get("patternProperties", {}).values()]


def decimals_as_text(value: Any, shapes: Shapes, undeclared: bool = False) -> Any:
    """Pydantic reads a JSON number through a float, so the numbers that are to be Decimals reach it as text.

    Under a name that the schema does not have, so do those that a float would round.
    """
    if isinstance(value, dict):
        return {
            name: decimals_as_text(item, shapes.inside(name), undeclared or shapes.lacks(name))
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [decimals_as_text(item, shapes.inside(None), undeclared) for item in value]
    if isinstance(value, Decimal) and (shapes.is_decimal or (undeclared and Decimal(repr(float(value))) != value)):
        return str(value)
    return value


def decimal_places(value: Any) -> list[Place]:
    """Where a Python caller's value holds a Decimal that JSON's readers would take for a float."""

    def places(part: Any, place: Place) -> Iterator[Place]:
        if isinstance(part, Decimal) and part.as_tuple().exponent != 0:
            yield place
        elif isinstance(part, dict):
            for name, item in part.items():
                yield from places(item, (*place, str(name)))
        elif isinstance(part, list | tuple):
            for item in part:
                yield from places(item, (*place, None))

    return list(dict.fromkeys(places(value, ())))


def check_decimals(places: Iterable[Iterable[str | None]], schema: Any = None, what: str = "The input") -> None:
    """Refuse a Decimal unless the receiver's annotation says what kind of number it is to be."""
    root = Shapes(schema)
    for place in places:
        shapes, written = root, ""
        for name in place:
            shapes, written = shapes.inside(name), written + ("[]" if name is None else f".{name}")
        if not (shapes.is_decimal or shapes.is_number):
            where = f" at {written.removeprefix('.')[:200]}" if written else ""
            annotate = ", or annotate the handler's event with a class that declares it" * (what == "The input")
            raise InvalidPayload(
                f"{what} has a Decimal{where}, which would reach the handler as a float and may be rounded. "
                f"Send str(value) to keep it exact{annotate}."
            )
