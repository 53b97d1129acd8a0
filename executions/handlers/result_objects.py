"""Taking dataclasses, Pydantic models and named tuples apart, and putting them together again.

They are rebuilt without `__init__`, `__post_init__` or validators. Those ran when the step made the object, and a
second run could change it or refuse it.
"""

import dataclasses
import functools
import sys
from collections.abc import Iterator, Mapping
from typing import Any


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields") and hasattr(kind, "_field_defaults")


def is_pydantic(kind: type) -> bool:
    return _extends(kind, "pydantic.main", "BaseModel")


def is_django_model(kind: type) -> bool:
    return _extends(kind, "django.db.models.base", "Model")


def _extends(kind: type, module: str, base: str) -> bool:
    """Without importing the library: a handler on Lambda may not have it."""
    return module in sys.modules and issubclass(kind, getattr(sys.modules[module], base))


def dataclass_fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if hasattr(value, field.name)}


def other_attributes(value: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    """What `__post_init__` has set beside the fields. A name that the class has too is a cached property's."""
    kind = type(value)
    return {
        name: member
        for name, member in getattr(value, "__dict__", {}).items()
        if name not in fields and not name.startswith("__") and not _is_behaviour(kind, name)
    }


def _is_behaviour(kind: type, name: str) -> bool:
    return hasattr(getattr(kind, name, None), "__get__")


def build_dataclass(kind: Any, stored: dict[str, Any], others: dict[str, Any]) -> Any:
    value = object.__new__(kind)
    for field in dataclasses.fields(kind):
        described = getattr(kind, "__pydantic_fields__", {}).get(field.name)
        if field.name in stored:
            member = stored[field.name]
        elif described and not described.is_required():
            member = described.get_default(call_default_factory=True, validated_data=stored)
        elif not described and field.default is not dataclasses.MISSING:
            member = field.default
        elif field.default_factory is not dataclasses.MISSING:
            member = field.default_factory()
        elif field.init:
            raise _missing(kind, field.name)
        else:
            continue
        object.__setattr__(value, field.name, member)
    for name, member in others.items():
        if not name.startswith("__") and not _is_behaviour(kind, name):
            object.__setattr__(value, name, member)
    return value


def build_named_tuple(kind: Any, stored: dict[str, Any]) -> Any:
    members = kind._field_defaults | stored
    for name in kind._fields:
        if name not in members:
            raise _missing(kind, name)
    return tuple.__new__(kind, [members[name] for name in kind._fields])


def model_class(value: Any) -> Any:
    """Page for a Page[Order], which exists only once some code has spelled it out."""
    return value.__pydantic_generic_metadata__["origin"] or type(value)


def model_fields(value: Any) -> dict[str, Any]:
    declared = {name: value.__dict__[name] for name in type(value).model_fields if name in value.__dict__}
    return declared | (value.__pydantic_extra__ or {})


def build_model(kind: Any, stored: dict[str, Any], unset: list[str]) -> Any:
    for name, field in kind.model_fields.items():
        if name not in stored and field.is_required():
            raise _missing(kind, name)
    # Pydantic's own, since a client library may override it to parse its values again.
    construct = sys.modules["pydantic.main"].BaseModel.model_construct.__func__
    value = construct(kind, set(stored) - set(unset), **stored)
    # An alias may equal another field's name, and `model_post_init` may have changed a field for the second time.
    value.__dict__.update({name: member for name, member in stored.items() if name in kind.model_fields})
    return value


@functools.lru_cache(maxsize=1024)
def field_adapter(kind: Any, name: str) -> Any:
    """Pydantic's converter between one field and JSON, for types that only Pydantic knows, such as a URL."""
    from pydantic import TypeAdapter

    return TypeAdapter(kind.model_fields[name].rebuild_annotation())


def _missing(kind: type, field: str) -> ValueError:
    return ValueError(f"it has no value for {kind.__qualname__}.{field}. Give that field a default")


class _InOrder:
    """Python orders a set of strings differently in each process, so a loop over one would not replay."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=repr))  # type: ignore[misc]

    def __repr__(self) -> str:
        members = f"{{{', '.join(map(repr, self))}}}" if self else ""
        return members if members and isinstance(self, set) else f"{type(self).__name__}({members})"


class OrderedSet(_InOrder, set[Any]):
    def pop(self) -> Any:
        if not self:
            raise KeyError("pop from an empty set")
        self.remove(first := min(set.__iter__(self), key=repr))
        return first


class OrderedFrozenSet(_InOrder, frozenset[Any]):
    pass


# To a handler, and in its error messages, they are what its step returned.
OrderedSet.__name__, OrderedFrozenSet.__name__ = "set", "frozenset"


def build_set(members: list[Any], *, frozen: bool) -> Any:
    if len(members) < 2 or all(type(member) is int for member in members):  # the same order in every process
        return frozenset(members) if frozen else set(members)
    return OrderedFrozenSet(members) if frozen else OrderedSet(members)


def with_sets_in_order(value: Any, seen: set[int]) -> Any:
    """The same value, in which every set is looped over in the same order by every process. Changes it in place."""
    kind = type(value)
    if kind in (set, frozenset):
        return build_set([with_sets_in_order(member, seen) for member in value], frozen=kind is frozenset)
    if kind is tuple or is_named_tuple(kind):
        return tuple.__new__(kind, [with_sets_in_order(member, seen) for member in value])
    if kind in (str, int, float) or id(value) in seen:
        return value
    seen.add(id(value))
    if isinstance(value, list | dict):
        for place, member in list(value.items() if isinstance(value, dict) else enumerate(value)):
            value[place] = with_sets_in_order(member, seen)
    elif is_pydantic(kind):
        with_sets_in_order(value.__dict__, seen)
    elif dataclasses.is_dataclass(kind):
        for name, member in dataclass_fields(value).items():
            if (ordered := with_sets_in_order(member, seen)) is not member:
                object.__setattr__(value, name, ordered)
    return value
