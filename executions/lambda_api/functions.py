"""Listing functions, and reading and changing their configuration."""

import sys
import uuid
from typing import Any

from executions import conf, limits
from executions.engine import functions
from executions.errors import Invalid, Refused
from executions.lambda_api import names
from executions.lambda_api.members import Call
from executions.models import Function, FunctionVersion
from executions.queries import paging
from executions.services import actions

_PAGE_SIZE = 50
_DURABLE_CONFIG = {"ExecutionTimeout": "execution_timeout", "RetentionPeriodInDays": "retention_days"}


class RevisionChanged(Refused):
    http_status = 412
    lambda_name = "PreconditionFailedException"


def _configuration(version: FunctionVersion, qualifier: str = "") -> dict[str, Any]:
    settings = {option: version.configuration(option) for option in limits.CONFIGURATION}
    modified_at = max(version.registered_at, version.function.modified_at)
    durable_config = {member: settings[option] for member, option in _DURABLE_CONFIG.items()}
    return {
        "FunctionName": version.function_id,
        "FunctionArn": conf.function_arn(version.function_id, qualifier),
        "Version": version.version,
        "Runtime": "provided" if "://" in version.handler else f"python3.{sys.version_info.minor}",
        "Handler": version.handler,
        "Description": version.description[:256],
        "Timeout": settings["timeout"],
        "MemorySize": conf.sandbox_memory_mb(),
        "DurableConfig": durable_config if version.durable else None,
        "LastModified": f"{modified_at:%Y-%m-%dT%H:%M:%S}.{modified_at.microsecond // 1000:03}+0000",
        "RevisionId": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{version}:{settings}")),
        "PackageType": "Zip",
        # The SDKs' waiters look for these two.
        "State": "Active",
        "LastUpdateStatus": "Successful",
    }


def listed(call: Call) -> dict[str, Any]:
    """A page holds functions, or with FunctionVersion=ALL versions."""
    size, marker = min(call.get("MaxItems", _PAGE_SIZE), paging.LARGEST_SIZE), call.get("Marker")
    if call.get("FunctionVersion"):
        rows = call.who.scope(FunctionVersion.objects.select_related("function"))
        versions = paging.page(rows, ("function_id", "id"), marker, size)
        return {"Functions": [_configuration(row, row.version) for row in versions.items], "NextMarker": versions.next}
    page = paging.page(call.who.scope(Function.objects.all(), "name"), "name", marker, size)
    return {"Functions": [_configuration(functions.resolve(row.name)) for row in page.items], "NextMarker": page.next}


def configuration(call: Call) -> dict[str, Any]:
    return _configuration(names.version(call), names.function(call)[1])


def get(call: Call) -> dict[str, Any]:
    limit = names.version(call).max_concurrency
    return {"Configuration": configuration(call), "Concurrency": limit and {"ReservedConcurrentExecutions": limit}}


def update_configuration(call: Call) -> dict[str, Any]:
    current, durable_config = configuration(call), call.get("DurableConfig", {})
    unsupported = call.members.keys() - {"FunctionName", "Timeout", "DurableConfig", "RevisionId"}
    if unsupported := unsupported | (durable_config.keys() - _DURABLE_CONFIG.keys()):
        raise Invalid(
            f"Changing {min(unsupported)} is unsupported: only Timeout and DurableConfig's limits can be set."
        )
    if durable_config and not current["DurableConfig"]:
        raise Invalid("This is a plain function, and only its code or template can make it durable.")
    if call.get("RevisionId", current["RevisionId"]) != current["RevisionId"]:
        raise RevisionChanged("The configuration has changed since this RevisionId. Read it again.")
    overrides = {_DURABLE_CONFIG[member]: value for member, value in durable_config.items()}
    if "Timeout" in call.members:
        overrides["timeout"] = call["Timeout"]
    if overrides:
        actions.configure_function(call.who, current["FunctionName"], overrides)
    return configuration(call)
