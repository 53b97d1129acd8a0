"""What Retry would do for an execution that did not succeed, so that it is advised only where it can help."""

from dataclasses import dataclass

from executions import limits
from executions.database import clock
from executions.engine.retrying import retry_plan
from executions.engine.retrying.retry_plan import Plan
from executions.errors import CANCELLED, MISMATCH
from executions.models import Execution, Status

_PLANNED_OPERATIONS = 5000  # a plan reads every operation, which is too much for each view of a larger execution


@dataclass(frozen=True)
class Advice:
    text: str
    recommended: bool


def for_ended(execution: Execution) -> Advice:
    cancelled = execution.error_type == CANCELLED
    if execution.operation_count > _PLANNED_OPERATIONS:
        return Advice("Retry lists what would run again before it does anything.", not cancelled)
    plan = retry_plan.plan(execution, list(execution.operations.defer("result").order_by("sequence")))
    children = {operation.child_id for operation in plan.continued if operation.child_id}
    if children and Execution.objects.retained(clock.now()).filter(id__in=children).count() < len(children):
        text = "It can't be retried, because an execution that it invoked was deleted. Re-run from that invoke instead."
        return Advice(text, False)
    if plan.undone:
        asks = " It asks before it repeats any other work." if plan.repeated else ""
        return Advice(f"Retry runs again from the earliest step that was undone.{asks}", not cancelled)
    if would_end_the_same(plan):
        text = (
            "Retry would run no operation again, so it helps only after the handler's own code is fixed. "
            "To repeat an operation, select it and choose Re-run from here."
        )
        return Advice(text, False)
    deadline = " It gets a new deadline." if execution.status == Status.TIMED_OUT else ""
    return Advice(f"Retry carries on from there; finished steps keep their results.{deadline}", not cancelled)


def would_end_the_same(plan: Plan) -> bool:
    """The handler raised, and would be given the same results again. A stop, deadline or crash only cut it short."""
    execution = plan.execution
    cut_short = execution.crashes >= limits.CRASHES_WITHOUT_PROGRESS or execution.error_type.startswith("Runtime.")
    raised = execution.status == Status.FAILED and execution.error_type != MISMATCH and not cut_short
    return execution.durable and raised and plan.repeats_nothing and not any(plan.never_run.values())
