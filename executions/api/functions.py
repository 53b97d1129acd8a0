"""Functions: their versions, their configuration, and pausing them."""

from datetime import datetime
from typing import Any

from ninja import Field, Query, Router, Schema

from executions import conf, limits
from executions.api import base, jobs
from executions.auth.principal import Principal
from executions.errors import Invalid, NotFound
from executions.formats.exact_json import Json
from executions.models import Function as FunctionRow
from executions.queries import functions, paging, statistics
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
    max_concurrency: int | None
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


def _seconds_or_days(option: str) -> Any:
    return Field(None, strict=True, description="From {:,} to {:,}.".format(*limits.CONFIGURATION[option]))


class Overrides(base.Reasoned):
    """What is left out stays as it is; null goes back to the code's value."""

    timeout: int | None = _seconds_or_days("timeout")
    execution_timeout: int | None = _seconds_or_days("execution_timeout")
    retention_days: int | None = _seconds_or_days("retention_days")


def _version(use: functions.VersionUse) -> dict[str, Any]:
    row = use.row
    shown = {"declared": row, "idempotency_key": row.idempotency_key or None, "example": Json.of(row.example)}
    return vars(row) | vars(use) | shown | {"removable": use.removable}


def _described(names: list[str]) -> list[dict[str, Any]]:
    return [
        {option: use.newest.configuration(option) for option in limits.CONFIGURATION}
        | {
            "name": use.function.name,
            "arn": conf.function_arn(use.function.name),
            "paused_at": use.function.paused_at,
            "overrides": use.function,
            "versions": [_version(version) for version in use.versions],
        }
        for use in functions.in_use(names, statistics.DEFAULT_PERIOD)
    ]


def _one(who: Principal, name: str) -> dict[str, Any]:
    for found in _described([name]) if who.covers(name) else ():
        return found
    raise NotFound(f"There is no function named {name[:140]!r}.")


@router.get("/functions", auth=base.VIEW, response=base.Page[Function])
def list_functions(request: base.Request, page: Query[base.Paging]) -> Any:
    names = page.of(request.auth.scope(FunctionRow.objects.all(), "name"), "name", lambda row: row.name)
    return paging.Page(_described(names.items), names.next)


@router.get("/functions/{name}", auth=base.VIEW, response=Function)
def get_function(request: base.Request, name: str) -> Any:
    return _one(request.auth, name)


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
    """The reply is the job that lets the held executions go, oldest first. Call it again to change the rate."""
    return bulk.resume_function(request.auth, name, body.why, rate=body.rate)
