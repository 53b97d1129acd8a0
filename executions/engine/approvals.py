"""The form and the stamped decision of a callback that `request_approval` made."""

import json
from datetime import datetime
from typing import Any

from executions.errors import Invalid
from executions.formats import payloads


class InvalidAnswer(Invalid):
    def __init__(self, problems: dict[str, str]) -> None:
        self.problems = problems  # by top-level field; "" for the whole answer
        listed = "; ".join(f"{field}: {problem}" if field else problem for field, problem in problems.items())
        super().__init__(f"The answer does not match the approval's schema: {listed}.")


def checked_values(approval: dict[str, Any], result: str | None) -> Any:
    values = payloads.parse(result, "The answer") if result and result.strip() else None
    if (schema := approval.get("schema")) is None:
        return values
    # Imported here: it is slow to load, and only approvals need it.
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    if values is None and isinstance(schema, dict) and schema.get("type") == "object":
        values = {}
    dialect = validators.validator_for(schema, default=Draft202012Validator)
    # With an empty registry a `$ref` can point inside the schema only: nothing is fetched.
    validator = dialect(schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)
    try:
        errors = list(validator.iter_errors(json.loads(payloads.dump(values))))
    except Unresolvable as error:
        raise InvalidAnswer({"": f"the schema refers to {error.ref!r}, which is outside it"}) from None
    if errors:
        raise InvalidAnswer({str(next(iter(error.path), "")): error.message[:300] for error in errors})
    return values


def decision(approved: bool, values: Any, by: str, comment: str, at: datetime) -> str:
    return payloads.dump({"approved": approved, "by": by, "comment": comment, "values": values, "at": at.isoformat()})
