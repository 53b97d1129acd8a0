"""What the Cancel dialog shows, and the facts that must still hold when it is confirmed: see services/previews.py."""

from typing import Any

from executions.auth.principal import Principal
from executions.engine import places
from executions.models import Execution
from executions.services import actions
from executions.services.previews import Preview


def preview(who: Principal, execution: Execution) -> Preview:
    """The steps and children of a large map come and go, so they are confirmed by step name and by function."""
    if execution.ended:
        return Preview(obstacle="It has already ended.")
    if execution.undoing:
        return Preview(obstacle="It is already being cancelled or undone.")
    plan = actions.preview_cancel(who, execution.id)
    facts: list[Any] = [("run", execution.retries), *(("child", child.execution.function) for child in plan.children)]
    for part in (plan, *plan.children):
        undone = part.undone + [step for step in part.running if step.option("undo")]
        facts += [("undo", part.execution.function, places.generalized(step.label)) for step in undone]
        facts += [("unknown", part.execution.function, places.generalized(step.label)) for step in part.unknown]
    return Preview(facts, {"plan": plan})
