"""Finding the function or execution that a call names."""

import re

from executions.auth import lookup
from executions.auth.principal import Permission
from executions.engine import functions
from executions.errors import Invalid, NotFound
from executions.lambda_api.members import Call
from executions.models import Execution, FunctionVersion

_EXECUTION_ARN = re.compile(
    r"arn:[\w-]+:lambda:[\w-]+:\d{12}:function:(?P<function>[\w-]+):[$\w.]+"
    r"/durable-execution/(?P<name>[\w-]+)/(?P<id>[\w-]+)",
    re.ASCII,
)


def function(call: Call) -> tuple[str, str]:
    """The name, and the qualifier from either of the places where it may stand."""
    name, appended = functions.split(call["FunctionName"])
    qualifier = call.get("Qualifier", appended)
    if appended not in ("", qualifier):
        raise Invalid(f"FunctionName ends in the qualifier {appended!r}, but Qualifier is {qualifier!r}.")
    call.who.require(Permission.VIEW, name)
    return name, qualifier


def reference(call: Call) -> str:
    return ":".join(filter(None, function(call)))


def version(call: Call) -> FunctionVersion:
    return functions.resolve(reference(call))


def versions_meant(call: Call) -> list[str] | None:
    """For a filter; None for all. $LATEST is both the code that has no version and the newest that has."""
    qualifier, resolved = function(call)[1], version(call)
    return [qualifier, resolved.version] if qualifier else None


def execution(call: Call) -> Execution:
    """The version in the ARN is not compared: a retry can move an execution to a newer one."""
    arn = call["DurableExecutionArn"]
    if not (parts := _EXECUTION_ARN.fullmatch(arn.strip())):
        raise Invalid(f"{arn[:200]!r} is not the ARN of a durable execution.")
    found = lookup.execution(call.who, parts["id"])
    named = found.name == parts["name"] or found.continued_as  # its name has then passed to its successor
    if found.function != parts["function"] or not named or not found.durable:
        raise NotFound(f"There is no durable execution {arn}.")
    return found
