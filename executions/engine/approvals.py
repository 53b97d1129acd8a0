"""The form and the stamped decision of a callback that `request_approval` made."""

from datetime import datetime
from typing import Any

from executions.engine import schema_checkers
from executions.formats import payloads
from executions.formats.schema_messages import SchemaMismatch


class InvalidAnswer(SchemaMismatch):
    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__("The answer does not match the approval's schema.", problems)


def checked_values(approval: dict[str, Any], result: str | None) -> Any:
    """This can take seconds, so it must not be called under an execution's lock."""
    values = payloads.parse(result, "The answer") if result and result.strip() else None
    if (schema := approval.get("schema")) is None:
        return values
    if values is None and isinstance(schema, dict) and schema.get("type") == "object":
        values = {}
    if problems := schema_checkers.problems(schema, values):
        raise InvalidAnswer(problems)
    return values


def decision(approved: bool, values: Any, by: str, comment: str, at: datetime) -> str:
    return payloads.dump({"approved": approved, "by": by, "comment": comment, "values": values, "at": at.isoformat()})
