"""Building a dataclass or Pydantic model from JSON again, with the defaults that it got the first time.

A default can differ from one invocation to the next: it is `uuid4()` or the time, or a deploy has changed it.
"""

import copy
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel, RootModel, TypeAdapter, ValidationError
from pydantic_core import to_json, to_jsonable_python

from executions.formats import typed_json

Path = tuple[str | int, ...]
Defaults = dict[Path, Any]  # as JSON values, by the place that each would have had in the input


class _Field(NamedTuple):
    owner: Any
    name: str


def of(built: Any, given: Any) -> Defaults:
    """The values of the fields that the input left out."""
    return _values(dict(_left_out(built, given, ())))


def rebuild(build: Callable[[Any], Any], given: Any, recorded: Defaults) -> Any:
    """Only a default that has changed is put into the input, since a class does not validate its own defaults."""
    try:
        built = build(given)
    except ValidationError:
        return build(_filled(given, recorded))  # a field may have lost its default
    fields = dict(_left_out(built, given, ()))
    changed = {path: recorded[path] for path, now in _values(fields).items() if recorded.get(path, now) != now}
    if not changed:
        return built
    unset = {path for path in changed if fields[path].name not in getattr(fields[path].owner, "model_fields_set", ())}
    with suppress(ValidationError):
        # Built anew, so that what its validators derive from these fields is as it was, too.
        built = build(_filled(given, changed))
    fields = {path: field for path, field in _left_out(built, given, ()) if path in recorded}
    for path, now in _values(fields).items():
        owner, name = fields[path]
        if now != recorded[path]:
            object.__setattr__(owner, name, _adapter(owner, name).validate_json(to_json(recorded[path])))
        if path in unset and isinstance(owner, BaseModel):
            owner.model_fields_set.discard(name)
    return built


def _values(fields: dict[Path, _Field]) -> Defaults:
    values = {}
    for path, (owner, name) in fields.items():
        with suppress(ValueError, AttributeError):  # it has no JSON form, or is never set
            value = getattr(owner, name)
            values[path] = to_jsonable_python(value, by_alias=True, round_trip=True, inf_nan_mode="strings")
    return values


def _left_out(built: Any, given: Any, path: Path) -> Iterator[tuple[Path, _Field]]:
    if not isinstance(given, dict | list):
        return
    if isinstance(built, RootModel):
        yield from _left_out(built.root, given, path)
    elif isinstance(built, list | tuple | dict):
        if len(built) == len(given):
            items = built.values() if isinstance(built, dict) else built
            for item, place in zip(items, given if isinstance(given, dict) else range(len(given)), strict=True):
                yield from _left_out(item, given[place], (*path, place))
    elif isinstance(given, dict):
        for name, _, alias in typed_json.field_names(type(built)):
            if (place := alias if alias in given else name) in given:
                yield from _left_out(getattr(built, name, None), given[place], (*path, place))
            else:
                yield (*path, alias), _Field(built, name)


def _adapter(owner: Any, name: str) -> TypeAdapter[Any]:
    kind = type(owner)
    return TypeAdapter(
        kind.model_fields[name].annotation if isinstance(owner, BaseModel) else typing.get_type_hints(kind)[name]
    )


def _filled(given: Any, defaults: Defaults) -> Any:
    """A copy of the input that holds these values too."""
    filled = copy.deepcopy(given)
    for (*outer, name), value in defaults.items():
        holder = filled
        for place in outer:
            holder = holder[place]
        holder[name] = value
    return filled
