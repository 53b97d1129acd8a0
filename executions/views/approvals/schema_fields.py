"""Form fields for a JSON Schema. They turn typing into values; whether those are valid is the engine's to say."""

from dataclasses import dataclass
from types import UnionType
from typing import Any

from django import forms

from executions.errors import Refused
from executions.formats import payloads

_MOST_FIELDS = 40  # the inbox posts every card's fields at once, and Django takes 1,000
_MOST_REFERENCES = 10
_LONG_TEXT = 200
# The keywords that shape a form. Anything else under these names, which older dialects allow, is passed over.
_KEYWORDS: dict[str, type | UnionType] = {
    **dict.fromkeys(("title", "description", "format", "$ref"), str),
    **dict.fromkeys(("required", "enum", "oneOf", "anyOf"), list),
    **dict.fromkeys(("minimum", "maximum", "maxLength"), int | float),
    **dict.fromkeys(("properties", "items"), dict),
    "type": str | list,
    "default": object,
}
_TEXT_INPUTS = {"email": forms.EmailInput, "uri": forms.URLInput}


class JsonField(forms.CharField):
    """Cleans to the parsed value, or to `payloads.ABSENT` if it is left empty."""

    widget = forms.Textarea(attrs={"rows": 3, "class": "mono", "spellcheck": "false"})

    def clean(self, value: Any) -> Any:
        text = super().clean(value).removeprefix("\ufeff")
        try:
            return payloads.parse(text, "This") if text else payloads.ABSENT
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from None


class _Text(forms.CharField):
    def to_python(self, value: Any) -> str:
        return str(super().to_python(value)).replace("\r\n", "\n")


class _Whole(forms.IntegerField):
    def to_python(self, value: Any) -> int | None:
        # Django would read 1.000, which to many is a thousand, as 1.
        if "." in str(value):
            raise forms.ValidationError(self.error_messages["invalid"])
        return super().to_python(value)


class _Date(forms.DateField):
    input_formats = ("%Y-%m-%d",)
    widget = forms.DateInput(attrs={"type": "date"})

    def clean(self, value: Any) -> str | None:
        day = super().clean(value)
        return day and day.isoformat()


@dataclass(frozen=True)
class Question:
    key: str | None  # the property that it fills in; None if it is the whole answer
    field: forms.Field
    options: list[Any] | None = None  # a choice's values: they can be any JSON, so the form carries their positions
    needed: bool = False  # a list that must be sent even if nothing in it is ticked

    def answer(self, cleaned: Any) -> Any:
        if self.options is not None and isinstance(cleaned, list):
            untouched = not (cleaned or self.field.initial or self.needed)
            return payloads.ABSENT if untouched else [self.options[int(position)] for position in cleaned]
        if isinstance(self.field, JsonField):
            return cleaned
        if cleaned is None or cleaned == "":
            return payloads.ABSENT
        return cleaned if self.options is None else self.options[int(cleaned)]


def questions(schema: Any) -> list[Question]:
    if schema is None:
        return []
    root = _resolved(schema, schema)
    properties = root.get("properties")
    if properties is None or len(properties) > _MOST_FIELDS:
        return [_question(None, root, schema, required=False)]
    required = root.get("required", [])
    return [
        _question(key, _resolved(part, schema), schema, required=key in required) for key, part in properties.items()
    ]


def _resolved(part: Any, schema: Any) -> dict[str, Any]:
    """Follows references within the schema and drops an `or null`, as generated schemas have both."""
    part = _known(part)
    for _ in range(_MOST_REFERENCES):
        alternatives = [other for other in part.get("anyOf", ()) if other != {"type": "null"}]
        if len(alternatives) == 1:
            del part["anyOf"]
            part = _known(alternatives[0]) | part
        elif part.get("$ref", "").startswith("#/"):
            target = schema
            for name in part.pop("$ref").split("/")[1:]:
                target = target.get(name) if isinstance(target, dict) else None
            part = _known(target) | part
        else:
            break
    if isinstance(part.get("type"), list) and len(kinds := [kind for kind in part["type"] if kind != "null"]) == 1:
        part["type"] = kinds[0]
    return part


def _known(part: Any) -> dict[str, Any]:
    keywords = part.items() if isinstance(part, dict) else ()
    return {name: value for name, value in keywords if isinstance(value, _KEYWORDS.get(name, ()))}


def _options(part: dict[str, Any]) -> list[tuple[Any, str]]:
    """(value, label) of each value that it allows, if it lists them."""
    titled = part.get("oneOf") or part.get("anyOf") or []
    if titled and all(isinstance(option, dict) and "const" in option for option in titled):
        return [(option["const"], option.get("title") or _label(option["const"])) for option in titled]
    return [(value, _label(value)) for value in part.get("enum", ())]


def _label(value: Any) -> str:
    return value if isinstance(value, str) else payloads.dump(value)


def _question(key: str | None, part: dict[str, Any], schema: Any, *, required: bool) -> Question:
    common: dict[str, Any] = {
        "label": part.get("title") or (key or "answer").replace("_", " ").capitalize(),
        "help_text": part.get("description", ""),
        "required": required,
    }
    kind, default = part.get("type"), part.get("default")
    several = _options(_resolved(part.get("items"), schema)) if kind == "array" else None
    if options := several or _options(part):
        allowed = [value for value, _ in options]
        choices = [(str(position), label) for position, (_, label) in enumerate(options)]
        defaults = default if several and isinstance(default, list) else [default] * ("default" in part)
        chosen = [str(allowed.index(value)) for value in defaults if value in allowed]
        if several:
            common |= {"required": False, "widget": forms.CheckboxSelectMultiple}
            return Question(
                key, forms.MultipleChoiceField(choices=choices, initial=chosen, **common), allowed, required
            )
        blank = [] if chosen else [("", "Choose…")]
        return Question(
            key, forms.ChoiceField(choices=blank + choices, initial=next(iter(chosen), ""), **common), allowed
        )
    return Question(key, _typed_field(kind, part, common | {"initial": default}))


def _typed_field(kind: Any, part: dict[str, Any], common: dict[str, Any]) -> forms.Field:
    if kind == "boolean":
        common["required"] = False  # to Django a required checkbox is one that must be ticked
        return forms.BooleanField(**common)
    if kind in ("integer", "number"):
        # Not <input type="number">, in which a browser may round to a double.
        common["help_text"] = f"{common['help_text']} {_range(part)}".strip()
        widget = forms.TextInput(attrs={"inputmode": "decimal"} if part.get("minimum", -1) >= 0 else {})
        if kind == "integer":
            return _Whole(widget=widget, error_messages=_invalid("a whole number, such as 1250"), **common)
        return forms.DecimalField(
            max_digits=100, widget=widget, error_messages=_invalid("a number, such as 1250.75"), **common
        )
    if kind != "string":
        common["initial"] = payloads.dump(part["default"]) if "default" in part else ""
        common["help_text"] = f"{common['help_text']} As JSON.".strip()
        return JsonField(**common)
    if part.get("format") == "date":
        return _Date(error_messages={"invalid": "Enter a date as year-month-day, such as 2030-12-31."}, **common)
    if part.get("maxLength", 0) > _LONG_TEXT:
        return _Text(widget=forms.Textarea(attrs={"rows": 3}), **common)
    return _Text(widget=_TEXT_INPUTS.get(part.get("format", ""), forms.TextInput), **common)


def _invalid(what: str) -> dict[str, str]:
    return {"invalid": f"Enter {what}, without thousands separators."}


def _range(part: dict[str, Any]) -> str:
    lowest, highest = part.get("minimum"), part.get("maximum")
    if lowest is not None and highest is not None:
        return f"From {lowest} to {highest}."
    return f"At least {lowest}." if lowest is not None else f"At most {highest}." if highest is not None else ""
