"""The start form's fields for a function whose event is annotated with a dataclass or model."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django import forms
from django.http import QueryDict

from executions.formats import payloads, typed_json
from executions.formats.payloads import ABSENT
from executions.views import schema_fields

_DEEPEST = 3  # below that, a nested class is one box for JSON
_MOST_DIGITS = 100
_DECIMAL_TEXT = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_BETWEEN_WORDS = re.compile("_+|(?<=[a-z])(?=[A-Z])")
_YES_OR_NO = [{"const": True, "title": "Yes"}, {"const": False, "title": "No"}]
_HINTS = {
    "date-time": "Such as 2030-12-31T09:00:00Z.",
    "time": "Such as 09:00.",
    "duration": "Such as PT90M or P3D.",
}


@dataclass(frozen=True)
class _Entry:
    path: tuple[str, ...]
    part: dict[str, Any]
    required: bool
    empty: Any  # what a field that is left empty stands for: ABSENT, or None if it must be given and may be null


def digest(schema: Any) -> str:
    """Sent with the fields, which are numbered, so that after a deploy no value lands in another's place."""
    return hashlib.sha256(json.dumps(schema).encode()).hexdigest()[:16]


def has_fields(schema: Any) -> bool:
    return schema is not None and 0 < len(list(_entries(schema, schema))) <= schema_fields.MOST_FIELDS


class InputForm(forms.Form):
    use_required_attribute = False

    def __init__(self, schema: Any, data: QueryDict | dict[str, Any] | None = None, value: Any = None) -> None:
        """`value` is an input to show, and `data` what a browser has sent."""
        super().__init__(data, label_suffix="", prefix="input")
        self.digest = digest(schema)
        self._asked = {}
        for index, entry in enumerate(_entries(schema, schema)):
            shown = _at(value, entry.path)
            if isinstance(shown, Decimal) and abs(shown.adjusted()) > _MOST_DIGITS:
                shown = str(shown)  # a field would spell out every zero
            part = entry.part | ({} if shown is ABSENT else {"default": shown})
            if part.get("default", ABSENT) is None:
                del part["default"]
            elif typed_json.DECIMAL in part and _DECIMAL_TEXT.fullmatch(str(part.get("default"))):
                part["default"] = Decimal(str(part["default"]))
            question = schema_fields.question(entry.path[-1], part, schema, required=entry.required)
            self._asked[f"value{index}"], self.fields[f"value{index}"] = (entry, question), question.field

    @classmethod
    def showing(cls, schema: Any, value: Any) -> "InputForm | None":
        """None if the fields would lose or change any of the value."""
        form = cls(schema, value=value)
        sent = cls(schema, {field.html_name: _as_sent(field) for field in form})
        return form if sent._holds(value, sent.value(), ()) else None

    def value(self) -> dict[str, Any]:
        """A field that is at fault is given as it was typed, so that nothing is lost on the way to JSON."""
        self.is_valid()
        value: dict[str, Any] = {}
        for name, (entry, question) in self._asked.items():
            holder = value
            for outer in entry.path[:-1]:
                holder = holder.setdefault(outer, {})
            answer = self[name].data or ABSENT if name in self.errors else question.answer(self.cleaned_data[name])
            if (answer := entry.empty if answer is ABSENT else answer) is not ABSENT:
                holder[entry.path[-1]] = answer
        return value

    def text(self) -> str:
        lines = [f"  {payloads.dump(name)}: {payloads.dump(item)}" for name, item in self.value().items()]
        return "{\n" + ",\n".join(lines) + "\n}" if lines else "{}"

    def mark(self, problems: dict[str, str]) -> bool:
        """Put each problem beside its field. False if one has no field."""
        unplaced = dict(problems)
        for name, (entry, _) in self._asked.items():
            outer, *inner = entry.path
            place = f"In {', '.join(inner)}: " if inner else ""  # as `schema_messages.by_field` writes it
            if (problem := unplaced.get(outer, "")).startswith(place) and (said := problem.removeprefix(place)):
                self.add_error(name, said[0].upper() + said[1:])
                del unplaced[outer]
        return not unplaced

    def _holds(self, wanted: Any, held: Any, path: tuple[str, ...]) -> bool:
        entry = next((entry for entry, _ in self._asked.values() if entry.path == path), None)
        if entry is None:
            is_nested = isinstance(wanted, dict) and isinstance(held, dict)
            return is_nested and all(
                self._holds(item, held.get(name, ABSENT), (*path, name)) for name, item in wanted.items()
            )
        if held is ABSENT:
            return wanted in (None, "") and entry.part.get("default", ABSENT) == wanted
        if isinstance(held, Decimal) and isinstance(wanted, str):
            return typed_json.DECIMAL in entry.part and held == (
                Decimal(wanted) if _DECIMAL_TEXT.fullmatch(wanted) else None
            )
        return bool(held == wanted) and isinstance(held, bool) == isinstance(wanted, bool)


def _as_sent(field: forms.BoundField) -> Any:
    """What a browser sends back for a field that nobody has touched."""
    if field.initial is None or isinstance(field.initial, bool) or field.use_fieldset:
        return field.initial
    text = str(field.initial)
    return text if field.widget_type == "textarea" else re.sub("[\r\n]", "", text)


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        value = value.get(name, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def _entries(part: Any, schema: Any, path: tuple[str, ...] = (), label: str = "") -> Iterator[_Entry]:
    """One for each field of the class, and for each field of a class that it must hold."""
    record = schema_fields.resolved(part, schema)
    for name, given in record.get("properties", {}).items():
        own = given if isinstance(given, dict) else {}
        inner = schema_fields.resolved(own, schema)
        needed, nullable = name in record.get("required", ()), {"type": "null"} in own.get("anyOf", ())
        # The title and description that a reference brings are those of the field's class, not of the field.
        title = label + (own.get("title") or _BETWEEN_WORDS.sub(" ", name).strip().capitalize())
        if inner.get("properties") and needed and not nullable and len(path) < _DEEPEST:
            yield from _entries(own, schema, (*path, name), f"{title}: ")
            continue
        hint = _HINTS.get(inner.get("format", ""), "")
        inner |= {"title": title, "description": f"{own.get('description', '')} {hint}".strip()}
        if inner.get("type") == "boolean" and (nullable or not (needed or "default" in inner)):
            inner["oneOf"] = _YES_OR_NO  # a checkbox can't be left empty
        yield _Entry((*path, name), inner, needed and not nullable, None if needed and nullable else ABSENT)
