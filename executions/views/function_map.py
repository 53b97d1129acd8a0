"""The map on a function's page."""

from typing import Any

from executions.presenters import map_layout
from executions.queries import function_map, functions
from executions.queries.places import NOWHERE

_VERSIONS_OFFERED = 6


def context(use: functions.FunctionUse, typed_version: str, period: str) -> dict[str, Any]:
    name, version = use.function.name, use.version_named(typed_version)
    found = function_map.read(name, version, period)
    scope = {"function": name, "version": version}
    offered = [each.row.version for rank, each in enumerate(use.versions) if rank < _VERSIONS_OFFERED or each.live]
    return {
        "version": version,
        "versions": offered + [version] * (version not in ("", *offered)),
        "blocks": map_layout.blocks(found),
        "executions": found.outline.executions,
        "outside": {
            "place": NOWHERE,
            "live": found.live[NOWHERE],
            "failed": found.failed[NOWHERE],
        },
        "undrawn": found.undrawn(found.live + found.failed),
        "live_filters": scope | {"status": ",".join(functions.LIVE)},
        "failed_filters": scope | {"status": "FAILED,TIMED_OUT", "ended_since": found.since.isoformat()},
    }
