"""Form fields for a JSON Schema. They turn typing into values; whether those are valid is the engine's to say."""

from dataclasses import dataclass
from decimal import Decimal
from types import UnionType
from typing import Any

from django import forms

from executions.errors import Refused
from executions.formats import numbers, payloads, typed_json

MOST_FIELDS = 40  # the inbox posts every card's fields at once, and Django takes 1,000
_MOST_REFERENCES = 10
_LONG_TEXT = 200
_LIMITS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "more than {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "in steps of {}",
    "minLength": "at least {:,} characters",
    "maxLength": "at most {:,} characters",
    "minItems": "choose at least {}",
    "maxItems": "choose at most {}",
}
# The keywords that shape a form. Anything else under these names, which older dialects allow, is passed over.
_KEYWORDS: dict[str, type | UnionType] = {
    **dict.fromkeys(("title", "description", "format", "$ref"), str),
    **dict.fromkeys(("required", "enum", "oneOf", "anyOf"), list),
    **dict.fromkeys(_LIMITS, int | float),
    **dict.fromkeys(("properties", "items"), dict),
    "type": str | list,
    "default": object,
    typed_json.DECIMAL: bool,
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


class _Number(forms.Field):
    """A text field, because in <input type="number"> a browser may round to a double."""

    def __init__(self, *, whole: bool, **options: Any) -> None:
        super().__init__(**options)
        self.whole = whole
        if isinstance(self.initial, int | float | Decimal) and not isinstance(self.initial, bool):
            self.initial = numbers.typed(self.initial)

    def to_python(self, value: Any) -> int | Decimal | None:
        if not (text := str(value or "").strip()):
            return None
        try:
            number = numbers.exact(text)
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from None
        if number is None or (self.whole and number != int(number)):
            what = "a whole number, such as 1250" if self.whole else "a number, such as 1250.75"
            raise forms.ValidationError(f"Enter {what}.")
        return int(number) if self.whole else number


class _Date(forms.DateField):
    input_formats = ("%Y-%m-%d",)
    widget = forms.DateInput(attrs={"type": "date"})

    def clean(self, value: Any) -> str | None:
        day = super().clean(value)
        return day and day.isoformat()


@dataclass(frozen=True)
class Question:
    property: str | None  # the one that it fills in; None if it is the whole answer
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
    root = resolved(schema, schema)
    properties = root.get("properties")
    if properties is None or len(properties) > MOST_FIELDS:
        return [question(None, root, schema, required=False)]
    required = root.get("required", [])
    return [
        question(name, resolved(part, schema), schema, required=name in required) for name, part in properties.items()
    ]


def resolved(part: Any, schema: Any) -> dict[str, Any]:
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
    known = {name: value for name, value in keywords if isinstance(value, _KEYWORDS.get(name, ()))}
    # In draft 4, `exclusiveMinimum` and `exclusiveMaximum` are flags.
    return {name: value for name, value in known.items() if not (name in _LIMITS and isinstance(value, bool))}


def _options(part: dict[str, Any]) -> list[tuple[Any, str]]:
    """(value, label) of each value that it allows, if it lists them."""
    titled = part.get("oneOf") or part.get("anyOf") or []
    if titled and all(isinstance(option, dict) and "const" in option for option in titled):
        return [(option["const"], option.get("title") or _label(option["const"])) for option in titled]
    return [(value, _label(value)) for value in part.get("enum", ())]


def _label(value: Any) -> str:
    return value if isinstance(value, str) else payloads.dump(value)


def question(name: str | None, part: dict[str, Any], schema: Any, *, required: bool) -> Question:
    common: dict[str, Any] = {
        "label": part.get("title") or (name or "answer").replace("_", " ").capitalize(),
        "help_text": part.get("description", ""),
        "required": required,
    }
    kind, default = "number" if typed_json.DECIMAL in part else part.get("type"), part.get("default")
    several = _options(resolved(part.get("items"), schema)) if kind == "array" else None
    if options := several or _options(part):
        allowed = [value for value, _ in options]
        choices = [(str(position), label) for position, (_, label) in enumerate(options)]
        defaults = default if several and isinstance(default, list) else [default] * ("default" in part)
        chosen = [str(allowed.index(value)) for value in defaults if value in allowed]
        if several:
            common = _hinted(common, _limits(part, "minItems", "maxItems"))
            common |= {"required": False, "widget": forms.CheckboxSelectMultiple}
            return Question(
                name, forms.MultipleChoiceField(choices=choices, initial=chosen, **common), allowed, required
            )
        blank = [] if chosen else [("", "Choose…")]
        return Question(
            name, forms.ChoiceField(choices=blank + choices, initial=next(iter(chosen), ""), **common), allowed
        )
    return Question(name, _typed_field(kind, part, common | {"initial": default}))


def _typed_field(kind: Any, part: dict[str, Any], common: dict[str, Any]) -> forms.Field:
    if kind == "boolean":
        common["required"] = False  # to Django a required checkbox is one that must be ticked
        return forms.BooleanField(**common)
    if kind in ("integer", "number"):
        widget = forms.TextInput(attrs={"inputmode": "decimal"} if part.get("minimum", -1) >= 0 else {})
        hint = _limits(part, "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")
        return _Number(whole=kind == "integer", widget=widget, **_hinted(common, hint))
    if kind != "string":
        common["initial"] = payloads.dump(part["default"]) if "default" in part else ""
        return JsonField(**_hinted(common, "As JSON."))
    if part.get("format") == "date":
        return _Date(error_messages={"invalid": "Enter a date as year-month-day, such as 2030-12-31."}, **common)
    # No `maxlength` attribute, with which a browser would silently cut what is pasted.
    common = _hinted(common, _limits(part, "minLength", "maxLength").replace(" 1 characters", " 1 character"))
    if part.get("maxLength", 0) > _LONG_TEXT:
        return _Text(widget=forms.Textarea(attrs={"rows": 3}), **common)
    return _Text(widget=_TEXT_INPUTS.get(part.get("format", ""), forms.TextInput), **common)


def _limits(part: dict[str, Any], *keywords: str) -> str:
    """A sentence such as "At least 1, at most 100.", or nothing."""
    said = ", ".join(_LIMITS[keyword].format(part[keyword]) for keyword in keywords if keyword in part)
    return said and f"{said[0].upper()}{said[1:]}."


def _hinted(common: dict[str, Any], hint: str) -> dict[str, Any]:
    return common | {"help_text": f"{common['help_text']} {hint}".strip()}
