"""The JSON Schema of a dataclass or Pydantic model, as a worker publishes it for starts to be checked against."""

from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from executions.formats import typed_json

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """Pydantic's own leaves the bounds off a Decimal that is sent as text, which is how it sends them all."""
        bounds = {keyword: schema.get(name) for name, keyword in _BOUNDS.items()}
        places = schema.get("decimal_places")
        bounds["multipleOf"] = schema.get("multiple_of") or (None if places is None else Decimal(1).scaleb(-places))
        described: dict[str, Any] = {"type": ["number", "string"], typed_json.DECIMAL: True}
        for keyword, bound in bounds.items():
            # A bound that no float spells exactly is left to the model.
            if bound is not None and (exact := Decimal(str(bound))).is_finite() and Decimal(str(float(exact))) == exact:
                described[keyword] = int(exact) if exact == int(exact) else float(exact)
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        """Only the model's own validators can judge such a field."""
        return {}


def of(adapter: TypeAdapter[Any]) -> dict[str, Any]:
    return adapter.json_schema(schema_generator=_Generator) | {typed_json.PYDANTIC: True}
