"""Limits on steps."""

from datetime import datetime
from typing import Any

from ninja import Field, Query, Router, Schema
from pydantic import StrictFloat, StrictInt

from executions.api import base
from executions.models.step_limit import StepLimit
from executions.queries.step_limits import Use
from executions.services import step_limits

router = Router(tags=["Limits"])


class Bounds(Schema):
    rate: int | None = Field(description="How many attempts may begin in any `per` seconds.")
    per: int | float
    concurrency: int | None = Field(description="How many attempts may run at once.")


class Limit(Bounds):
    name: str
    in_code: Bounds
    overridden: list[str] = Field(description="Which of rate, per and concurrency an admin has set.")
    functions: list[str] = Field(description="Those whose steps have used it.")
    running: int
    begun: int | None = Field(
        description="In the last `per` seconds. Null with no rate, or if you see only some functions."
    )
    waiting: int
    waiting_since: datetime | None = Field(description="Of the step that has waited longest.")


class LimitOverrides(base.Reasoned):
    rate: StrictInt | None = None
    per: StrictInt | StrictFloat | None = None
    concurrency: StrictInt | None = Field(None, description="0 holds back every step.")


def _shown(use: Use) -> dict[str, Any]:
    limit = use.limit
    return {
        **limit.in_force._asdict(),
        **vars(use.total),
        "name": limit.name,
        "in_code": limit.in_code._asdict(),
        "overridden": list(limit.overrides),
        "functions": use.functions,
        "begun": use.begun,
    }


@router.get("/limits", auth=base.VIEW, response=base.Page[Limit])
def list_limits(request: base.Request, paging: Query[base.Paging]) -> Any:
    """The bounds in force, and their use. Counts are summed over a limit's keys."""
    uses = {use.limit.name: use for use in step_limits.in_use(request.auth)}
    return paging.of(StepLimit.objects.filter(name__in=uses), "name", lambda row: _shown(uses[row.name]))


@router.get("/limits/{name}", auth=base.VIEW, response=Limit)
def get_limit(request: base.Request, name: str) -> Any:
    """One limit."""
    return _shown(step_limits.get(request.auth, name))


@router.patch("/limits/{name}", auth=base.UNLIMITED_ADMIN, response=Limit)
def change_limit(request: base.Request, name: str, body: LimitOverrides) -> Any:
    """Override the code's bounds at once, for steps that are waiting too. Null goes back to the code's value."""
    overrides = body.model_dump(exclude={"reason"}, exclude_unset=True)
    return _shown(step_limits.change(request.auth, name, overrides, body.why))
