"""Functions: their versions, their configuration, and pausing them."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from ninja import Field, Query, Router, Schema

from executions import conf, limits
from executions.api import base, jobs
from executions.auth.principal import Principal
from executions.errors import Invalid, NotFound
from executions.formats.exact_json import Json
from executions.models import Function as FunctionRow
from executions.presenters import map_layout
from executions.queries import function_map, functions, paging, places, statistics
from executions.services import actions, bulk

router = Router(tags=["Functions"])


class Configuration(Schema):
    timeout: int | None = Field(description="Seconds for one invocation.")
    execution_timeout: int | None = Field(description="Seconds for a whole execution.")
    retention_days: int | None


class Version(Schema):
    version: str
    aliases: list[str]
    durable: bool
    description: str
    declared: Configuration = Field(description="What its code says.")
    isolation: str = Field(description="`process`, or `thread` if its invocations share a process.")
    max_concurrency: int | None
    concurrency_key: str | None
    max_per_key: int | None
    priority: int
    cancel_on: list[str]
    idempotency_key: str | None
    search: list[str]
    example: Json
    live: int = Field(description="Executions that have not ended.")
    workers: int = Field(description="Live workers that have its code.")
    removable: bool = Field(description="Nothing runs on it or would start on it, so its code can be deleted.")


class Function(Configuration):
    """The configuration at the top is what a new execution gets."""

    name: str
    arn: str
    paused_at: datetime | None
    overrides: Configuration = Field(description="What an admin has set in place of the code's values.")
    versions: list[Version] = Field(description="The first is the one that an unqualified start takes.")


class Place(Schema):
    place: str = Field(description="As the `at` filter of the list of executions, it selects those that are here.")
    parent: str | None = Field(description="The place of the context, map or branch that it is in.")
    kind: str
    name: str
    source: str | None
    live: int = Field(description="Executions that are here now.")
    failed: int = Field(description="Executions that failed or timed out here since `since`.")
    runs: int
    reached: float | None = Field(description="The share of executions that came here, from 0 to 1.")
    retry_rate: float | None = Field(description="Of a step: the share of its runs that needed another attempt.")
    p50_seconds: float | None
    p95_seconds: float | None
    following: list[str] = Field(description="The places that come next.")
    loops_to: list[str]


class FunctionMap(Schema):
    since: datetime
    executions: int = Field(description="How many the times and rates are from.")
    places: list[Place] = Field(description="In program order.")
    live_outside: int = Field(description="Queued, or in the handler's own code. The filter is `at=(none)`.")
    failed_outside: int


def _seconds_or_days(option: str) -> Any:
    return Field(None, strict=True, description="From {:,} to {:,}.".format(*limits.CONFIGURATION[option]))


class Overrides(base.Reasoned):
    """What is left out stays as it is; null goes back to the code's value."""

    timeout: int | None = _seconds_or_days("timeout")
    execution_timeout: int | None = _seconds_or_days("execution_timeout")
    retention_days: int | None = _seconds_or_days("retention_days")


def _version(use: functions.VersionUse) -> dict[str, Any]:
    row = use.row
    shown = {name: getattr(row, name) or None for name in ("idempotency_key", "concurrency_key")}
    shown |= {"declared": row, "example": Json.of(row.example)}
    return vars(row) | vars(use) | shown | {"removable": use.removable}


def _described(use: functions.FunctionUse) -> dict[str, Any]:
    return {option: use.newest.configuration(option) for option in limits.CONFIGURATION} | {
        "name": use.function.name,
        "arn": conf.function_arn(use.function.name),
        "paused_at": use.function.paused_at,
        "overrides": use.function,
        "versions": [_version(version) for version in use.versions],
    }


def _use(who: Principal, name: str) -> functions.FunctionUse:
    for found in functions.in_use([name], statistics.DEFAULT_PERIOD) if who.covers(name) else ():
        return found
    raise NotFound(f"There is no function named {name[:140]!r}.")


def _one(who: Principal, name: str) -> dict[str, Any]:
    return _described(_use(who, name))


def _places(found: function_map.FunctionMap, blocks: list[map_layout.Block]) -> Iterator[dict[str, Any]]:
    for box in map_layout.boxes(blocks):
        place = found.outline.places[box.place]
        yield vars(box) | {
            "parent": place.parent or None,
            "source": box.source or None,
            "p50_seconds": None if box.p50 is None else box.p50.total_seconds(),
            "p95_seconds": None if box.p95 is None else box.p95.total_seconds(),
            "following": sorted(place.following),
            "loops_to": sorted(place.loops_to),
        }
        yield from _places(found, box.inside)


@router.get("/functions", auth=base.VIEW, response=base.Page[Function])
def list_functions(request: base.Request, page: Query[base.Paging]) -> Any:
    names = page.of(request.auth.scope(FunctionRow.objects.all(), "name"), "name", lambda row: row.name)
    return paging.Page([*map(_described, functions.in_use(names.items, statistics.DEFAULT_PERIOD))], names.next)


@router.get("/functions/{name}", auth=base.VIEW, response=Function)
def get_function(request: base.Request, name: str) -> Any:
    return _one(request.auth, name)


@router.get("/functions/{name}/map", auth=base.VIEW, response=FunctionMap)
def get_function_map(request: base.Request, name: str, period: str = "", version: str = "") -> Any:
    """Its operations, learned from its executions. `period` is 1h, 24h, 7d or 30d, and `version` may be an alias."""
    version = _use(request.auth, name).version_named(version)
    found = function_map.read(name, version, statistics.period_named(period))
    return {
        "since": found.since,
        "executions": found.outline.executions,
        "places": list(_places(found, map_layout.blocks(found))),
        "live_outside": found.live[places.NOWHERE],
        "failed_outside": found.failed[places.NOWHERE],
    }


@router.patch("/functions/{name}", auth=base.ADMINISTER, response=Function)
def configure_function(request: base.Request, name: str, body: Overrides) -> Any:
    """Override the code's configuration, for new executions of every version."""
    if not (overrides := body.model_dump(exclude={"reason"}, exclude_unset=True)):
        raise Invalid(f"Give at least one of {', '.join(limits.CONFIGURATION)}.")
    actions.configure_function(request.auth, name, overrides, body.why)
    return _one(request.auth, name)


@router.post("/functions/{name}/pause", auth=base.OPERATE, response=Function)
def pause_function(request: base.Request, name: str, body: base.Reasoned = base.NO_REASON) -> Any:
    """New starts are accepted and held, with their deadlines."""
    bulk.pause_function(request.auth, name, body.why)
    return _one(request.auth, name)


@router.post("/functions/{name}/resume", auth=base.OPERATE, response=jobs.Job)
def resume_function(request: base.Request, name: str, body: jobs.GoAhead = base.optional(jobs.GoAhead)) -> Any:
    """The reply is the job that releases the held executions, oldest first. Call it again to change the rate."""
    return bulk.resume_function(request.auth, name, body.why, rate=body.rate)
