"""Leaving out of an execution's records what a narrowed user or API key may not see."""

from collections.abc import Iterable
from typing import Any

from executions.auth.principal import Principal
from executions.engine import functions
from executions.engine.starting import inputs
from executions.errors import Invalid
from executions.models import Event, Operation

_ABOUT_THE_CHILD = ("FunctionName", "ExecutedVersion", "DurableExecutionArn")


def covers(who: Principal, reference: str) -> bool:
    """`reference` is what a handler gave to `invoke`: a name, name:version or ARN, or anything else by mistake."""
    try:
        return who.functions is None or who.covers(functions.split(reference)[0])
    except Invalid:
        return False


def conceal_invokes(who: Principal, operations: Iterable[Operation]) -> None:
    """Blank the function and child of each invoke that leaves the principal's functions. Never save these rows."""
    for operation in operations if who.functions is not None else ():
        if operation.type == "CHAINED_INVOKE" and not covers(who, operation.option("function") or ""):
            operation.set_options(function=None)
            operation.child_id = None


def event_details(who: Principal, event: Event) -> dict[str, Any]:
    details = event.details or {}
    hidden = [] if who.sees_data else ["Reason", inputs.DEFAULTS]
    if "FunctionName" in details and not covers(who, details["FunctionName"]):
        hidden += _ABOUT_THE_CHILD
    return {name: value for name, value in details.items() if name not in hidden}
