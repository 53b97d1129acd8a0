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
_COLUMNS = f"{sql.columns(FunctionVersion, 'v')}, {sql.columns(Function, 'f')}"
_NAMED = f"""FROM {FunctionVersion._meta.db_table} v JOIN {Function._meta.db_table} f ON f.name = v.function_id
    WHERE f.name = %s"""
# In PostgreSQL, each change to a row gives it another place in its table or another writing transaction.
_ROW_STAMP = "concat_ws(' ', f.xmin, f.ctid, v.xmin, v.ctid)"
_VERSIONS_POSTGRES = f"SELECT {_COLUMNS}, {_ROW_STAMP} {_NAMED} ORDER BY v.id"
_VERSIONS_SQLITE = f"SELECT {_COLUMNS}, '' {_NAMED}"
# A condition on a function's name and a stamp: that nothing about the function has changed since it had that stamp.
HAS_STAMP = f"(SELECT string_agg({_ROW_STAMP}, '' ORDER BY v.id) {_NAMED}) = %s"


def split(reference: str) -> tuple[str, str]:
    """(name, qualifier) of `name`, `name:qualifier`, or a full or partial ARN. Region and account are not compared."""
    if not (match := _REFERENCE.fullmatch(reference.strip())):
        raise Invalid(f"{reference[:200]!r} is not a function name, name:version or function ARN.")
    return match["name"], match["qualifier"] or ""


def versions(name: str) -> list[FunctionVersion]:
    """Newest first, those that are deployed before those that are not."""
    rows = sql.run(_VERSIONS_POSTGRES if sql.is_postgres() else _VERSIONS_SQLITE, [name])
    if not rows:
        raise NotFound(f"There is no function named {name!r}.")
    width = len(FunctionVersion._meta.concrete_fields)
    found = sql.read(FunctionVersion, [row[:width] for row in rows])
    (function,) = sql.read(Function, [rows[0][width:-1]])
    stamp = "".join(row[-1] for row in rows)
    for version in found:
        version.function, version.stamp = function, stamp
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
