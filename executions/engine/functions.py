"""The stored catalog of functions: finding one by reference, and what operators set on it."""

import re
from collections.abc import Mapping

from executions import limits
from executions.database import clock, sql
from executions.errors import Invalid, NotFound
from executions.models import LATEST, Function, FunctionVersion

_REFERENCE = re.compile(
    r"(?:(?:arn:[a-zA-Z-]*:lambda:)?(?:[a-z0-9-]+:)??(?:\d{12}:)?function:)?"
    r"(?P<name>[a-zA-Z0-9_.-]{1,140})(?::(?P<qualifier>[$a-zA-Z0-9_.-]{1,128}))?"
)
_WITH_OVERRIDES = f"""SELECT {sql.columns(FunctionVersion, "v")}, {sql.columns(Function, "f")}
    FROM {FunctionVersion._meta.db_table} v JOIN {Function._meta.db_table} f ON f.name = v.function_id
    WHERE f.name = %s"""


def split(reference: str) -> tuple[str, str]:
    """(name, qualifier) of `name`, `name:qualifier`, or a full or partial ARN. Region and account are not compared."""
    if not (match := _REFERENCE.fullmatch(reference.strip())):
        raise Invalid(f"{reference[:200]!r} is not a function name, name:version or function ARN.")
    return match["name"], match["qualifier"] or ""


def versions(name: str) -> list[FunctionVersion]:
    """Newest first, those that are deployed before those that are not."""
    rows = sql.run(_WITH_OVERRIDES, [name])
    if not rows:
        raise NotFound(f"There is no function named {name!r}.")
    width = len(FunctionVersion._meta.concrete_fields)
    found = sql.read(FunctionVersion, [row[:width] for row in rows])
    (function,) = sql.read(Function, [rows[0][width:]])
    for version in found:
        version.function = function
    return sorted(found, key=lambda version: (version.deployed, version.rank), reverse=True)


def resolve(reference: str) -> FunctionVersion:
    """The version that a reference means now. No qualifier, or $LATEST, means the newest."""
    name, qualifier = split(reference)
    candidates = versions(name)
    if qualifier in ("", LATEST, f"{LATEST}.PUBLISHED"):
        return candidates[0]
    for version in candidates:
        if qualifier == version.version or qualifier in version.aliases:
            return version
    raise NotFound(f"Function {name!r} has no version or alias {qualifier!r}.")


def configure(name: str, overrides: Mapping[str, int | None]) -> None:
    """Override the code's configuration for new executions. None takes an override away."""
    for option, value in overrides.items():
        if value is not None and (problem := limits.configuration_problem(option, value)):
            raise Invalid(f"{problem}.")
    _update(name, **overrides)


def set_paused(name: str, paused: bool) -> None:
    """While a function is paused its new executions start paused, deadline and all."""
    _update(name, paused_at=clock.now() if paused else None)


def _update(name: str, **values: object) -> None:
    if not Function.objects.filter(name=name).update(modified_at=clock.now(), **values):
        raise NotFound(f"There is no function named {name!r}.")
