"""Reading and changing the limits on steps."""

from collections.abc import Mapping

from executions.auth import audit
from executions.auth.principal import Permission, Principal
from executions.database import sql
from executions.engine.step_limits import declarations
from executions.errors import Invalid, NotFound
from executions.formats import bounds, payloads
from executions.queries import step_limits
from executions.queries.step_limits import Use


def in_use(who: Principal) -> list[Use]:
    who.require(Permission.VIEW)
    return step_limits.in_use(who.functions)


def get(who: Principal, name: str) -> Use:
    who.require(Permission.VIEW)
    for use in step_limits.in_use(who.functions, name) if bounds.NAME.fullmatch(name) else ():
        return use
    raise NotFound(f"There is no limit named {name[:80]!r}.")


def change(who: Principal, name: str, overrides: Mapping[str, float | None], reason: str = "") -> Use:
    """`overrides` holds any of rate, per and concurrency; None goes back to the code's value.

    Any function can use any limit, so it takes an admin of them all.
    """
    who.require_unlimited_admin()
    get(who, name)
    if not overrides:
        raise Invalid("Give at least one of rate, per and concurrency.")
    for option, value in overrides.items():
        if value is not None and (problem := bounds.problem(option, value, may_be_zero=option == "concurrency")):
            advice = " To hold back every step, set concurrency to 0." if (option, value) == ("rate", 0) else ""
            raise Invalid(f"{problem}.{advice}")
    with sql.atomic():
        changed = declarations.change(name, overrides)
        if overrides.get("per") and changed.in_force.rate is None:
            raise Invalid(f"The limit {name!r} has no rate for `per` to apply to. Give a rate too.")
        audit.record(who, "change_limit", reason=payloads.reason(reason), limit=name, set=dict(overrides))
    return get(who, name)
