"""What is wrong with a value that does not match its JSON Schema, in words for the person who typed it."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from executions.errors import Invalid
from executions.formats import payloads, typed_json

if TYPE_CHECKING:
    from jsonschema import ValidationError

TOO_SLOW = "This took too long to check. Shorten it, or take out punctuation that its pattern may not allow."
_SHOWN_CHARS = 200

# `{}` is the keyword's value in the schema, and `{s}` makes a plural of it.
_MESSAGES = {
    "minimum": "Must be at least {}.",
    "maximum": "Must be at most {}.",
    "exclusiveMinimum": "Must be more than {}.",
    "exclusiveMaximum": "Must be less than {}.",
    "multipleOf": "Must be a multiple of {}.",
    "divisibleBy": "Must be a multiple of {}.",
    "minLength": "Must have at least {} character{s}",
    "maxLength": "Must have at most {} character{s}",
    "minItems": "Must have at least {} item{s}",
    "maxItems": "Must have at most {} item{s}",
    "minProperties": "Must have at least {} field{s}",
    "maxProperties": "Must have at most {} field{s}",
    "const": "Must be {}.",
    "uniqueItems": "Must not list the same item twice.",
    "contains": "Lacks an item of the kind that is needed.",
    "minContains": "Must have at least {} item{s} of the kind that is needed.",
    "maxContains": "Has too many items of one kind: the limit is {}.",
    "items": "Has more items than are allowed.",
    "additionalItems": "Has more items than are allowed.",
    "unevaluatedItems": "Has items that are not allowed.",
    "anyOf": "Is not in any of the allowed forms.",
    "oneOf": "Must be in exactly one of the allowed forms.",
}
_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a JSON object",
}
_FORMATS = {
    "email": "an e-mail address, such as name@example.com",
    "date": "a date, such as 2030-12-31",
    "date-time": "a date and time, such as 2030-12-31T09:00:00Z",
    "uri": "a web address, such as https://example.com/",
    "uuid": "a UUID",
    "time": "a time of day, such as 09:00",
    "duration": "a duration, such as PT90M or P3D",
}


class SchemaMismatch(Invalid):
    def __init__(self, summary: str, problems: dict[str, str]) -> None:
        self.problems = problems  # by top-level field; "" for the whole value
        listed = " ".join(f"{field[:200]}: {problem}" if field else problem for field, problem in problems.items())
        super().__init__(f"{summary} {listed}")


def by_field(errors: Iterable["ValidationError"]) -> dict[str, str]:
    """The first problem of each top-level field. The name "" stands for the whole value."""
    problems: dict[str, str] = {}
    for error in map(_most_telling, errors):
        for path, message in _described(error):
            field, *inner = (path and [str(path[0]), *path[1:]]) or [""]
            place = ", ".join(f"item {part + 1}" if isinstance(part, int) else _cut(part) for part in inner)
            problems.setdefault(field, f"In {place}: {message[0].lower()}{message[1:]}" if place else message)
    return problems


def _most_telling(error: "ValidationError") -> "ValidationError":
    """Of alternatives such as "a number from 1, or null", only the one of the value's own type says anything."""
    other_types = {cause.schema_path[0] for cause in error.context if cause.validator == "type" and not cause.path}
    causes = [cause for cause in error.context if cause.schema_path and cause.schema_path[0] not in other_types]
    return _most_telling(causes[0]) if len({cause.schema_path[0] for cause in causes}) == 1 else error


def _described(error: "ValidationError") -> Iterator[tuple[list[Any], str]]:
    path: list[Any] = list(error.absolute_path)
    rule: Any = error.validator_value
    value: Any = error.instance
    if error.validator == "required":
        missing = [[*path, name] for name in rule if name not in value] if isinstance(rule, list) else [path]
        yield from ((place, "This field is required.") for place in missing)
    elif error.validator in ("dependentRequired", "dependencies"):
        for given, needed in rule.items():
            names = needed if isinstance(needed, list) else [needed] if isinstance(needed, str) else []
            for name in names if given in value else ():
                if name not in value:
                    yield [*path, name], f"This field is required when {given} is given."
    else:
        yield path, _message(error, str(error.validator), rule, value)


def _message(error: "ValidationError", keyword: str, rule: Any, value: Any) -> str:
    schema: Any = error.schema
    if keyword in ("type", typed_json.DECIMAL) and typed_json.DECIMAL in schema:
        return "Must be a number, such as 19.90."
    if keyword == "type":
        kinds = rule if isinstance(rule, list) else [rule]
        wanted = " or ".join(_TYPES.get(str(kind), str(kind)) for kind in kinds)
        return "This field is required." if value is None and not error.absolute_path else f"Must be {wanted}."
    if keyword == "enum":
        return f"Must be one of {_cut(', '.join(map(payloads.dump, rule)))}."
    if keyword == "format":
        return f"Must be {_FORMATS.get(rule, f'a valid {rule}')}."
    if keyword == "pattern":
        if examples := schema.get("examples"):
            return f"Is not in the expected form. An example is {_cut(payloads.dump(examples[0]))}."
        return f"Is not in the expected form, which is the pattern {_cut(rule)}"
    if keyword in ("additionalProperties", "unevaluatedProperties"):
        # Where the schema has more ways to allow a field than by name, only the library knows which was refused.
        by_name = keyword == "additionalProperties" and "patternProperties" not in schema
        extra = [name for name in value if name not in schema.get("properties", {})] if by_name else []
        return f"Has fields that are not allowed{': ' * by_name}{_cut(', '.join(extra))}."
    if keyword in ("minimum", "maximum") and schema.get(f"exclusive{keyword.title()}") is True:
        keyword = f"exclusive{keyword.title()}"  # as draft 4 writes it
    if keyword not in _MESSAGES:
        return "This value is not allowed."
    message = _MESSAGES[keyword].format(_cut(payloads.dump(rule)), s="" if rule == 1 else "s")
    return message if message.endswith(".") else f"{message}; it has {len(value)}."


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}…"
