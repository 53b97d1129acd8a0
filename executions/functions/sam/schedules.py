"""A function's Schedule and ScheduleV2 events."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from executions.errors import Invalid
from executions.functions.registry import FunctionError
from executions.functions.sam.cloudformation import mapping
from executions.functions.sam.resources import Resources
from executions.schedules import declaration
from executions.schedules.declaration import Declared

# An event's type, and the property that holds its expression.
TYPES = {"Schedule": "Schedule", "ScheduleV2": "ScheduleExpression"}
_BEGINS_PAUSED = (
    "the schedule {name}, {cron}, begins paused, because it may still be firing on AWS. "
    "Once it is switched off there, resume it on the Schedules page. It then stays resumed."
)


def is_schedule(event: Any) -> bool:
    return isinstance(event, dict) and str(event.get("Type")) in TYPES


def of_function(resources: Resources, logical_id: str, warn: Callable[[str], None]) -> tuple[Declared, ...]:
    """One that cannot be read is skipped, since its function is of use without it."""
    events, found = resources.properties(logical_id).get("Events"), []
    for name, event in events.items() if isinstance(events, dict) else ():
        if is_schedule(event):
            try:
                found.append(_read(resources, str(name), event))
                warn(f"{logical_id}: {_BEGINS_PAUSED.format_map(found[-1])}")
            except (FunctionError, Invalid) as error:
                warn(f"{logical_id}: the schedule {name} is skipped: {error}")
    return tuple(found)


def _read(resources: Resources, name: str, event: dict[str, Any]) -> Declared:
    """Enabled and State are not read: they are how a schedule is switched off on AWS, so that it can run here."""
    properties = mapping(event.get("Properties"), "Properties")
    expression = resources.text(properties, TYPES[event["Type"]])
    if not re.match(r"(cron|rate|at) ?\(", expression, re.IGNORECASE):
        raise FunctionError(f"{TYPES[event['Type']]} must be cron(…), rate(…) or at(…), not {expression[:80]!r}.")
    return declaration.checked(
        expression,
        resources.text(properties, "ScheduleExpressionTimezone"),
        "allow",  # AWS takes no notice of the last run
        resources.text(properties, "Input"),
        name[:64],
        source="template",
        starts_at=_date(resources, properties, "StartDate"),
        ends_at=_date(resources, properties, "EndDate"),
    )


def _date(resources: Resources, properties: dict[str, Any], key: str) -> datetime | None:
    if not (text := resources.text(properties, key)):
        return None
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise FunctionError(f"{key} must be a time such as 2027-03-31T09:00:00Z, not {text[:60]!r}.") from None
