"""Retrying an ended execution in place."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any
from uuid import UUID

from executions import limits
from executions.engine import (
    batches,
    children,
    clock,
    control,
    current_operation,
    descendants,
    ending,
    expiry,
    functions,
    history,
    holding,
    retry_plan,
    sql,
    store,
    timers,
)
from executions.engine.descendants import Reach
from executions.engine.retry_plan import Plan
from executions.engine.retry_preview import Request, preview
from executions.engine.state import Change, State
from executions.errors import Conflict, Forbidden, NeedsDecision, error_object
from executions.models import Execution, Operation, Status

__all__ = ["Request", "preview", "retry"]

# The only rows that a retry can rewrite without replacing their result.
_KEEP_THEIR_RESULT = "NOT t.discarded AND (t.unrecorded IS NOT NULL OR t.status IN ('STARTED', 'PENDING', 'READY'))"


def retry(execution_id: UUID, request: Request, reason: str = "", reach: Reach = descendants.EVERYTHING) -> Execution:
    with sql.atomic():
        plan = preview(execution_id, request, reach, lock=True)
        _check(plan, request)
        below = plan.descendants()
        retried = {part.execution.id for part in (plan, *below)}
        _carry_out(plan, request, reason, retried)
        for part in below:
            _carry_out(part, Request(), reason, retried, reach)
        if request.stop_children:
            _stop_old_children(plan, reason, reach)
        return store.execution(execution_id)


def _check(plan: Plan, request: Request) -> None:
    if request.revision not in (None, plan.execution.revision):
        raise Conflict("The execution has changed since this preview. Look at the new one.")
    if plan.left_alone:
        raise Forbidden(
            "This retry would also retry an execution of a function to which you have no access. Ask someone who has "
            "access to retry it."
        )
    if (undecided := plan.all_undecided()) and not request.repeat_interrupted:
        step, others = undecided[0], len(undecided) - 1
        if retry_plan.ran_unstored(step):
            problem = f"The step {step.label!r} ran, but its result could not be stored."
        else:
            problem = f"The at-most-once step {step.label!r} was interrupted and may have had its effect."
        more = f" Other steps that may have had their effect: {others:,}." if others else ""
        raise NeedsDecision(
            f"{problem}{more} Find out what was done, then retry with repeat_interrupted to run it again, or have an "
            "admin record its result."
        )


def _carry_out(
    plan: Plan, request: Request, reason: str, retried: Collection[UUID], reach: Reach = descendants.EVERYTHING
) -> None:
    execution = store.execution(plan.execution.id)  # the retry of its parent has moved its purge date
    rows = plan.kept + plan.again + plan.discarded + plan.reopened + plan.continued
    change = Change(State(execution, rows + store.operations(execution, _KEEP_THEIR_RESULT)), clock.now())

    def edit(outline: Operation) -> Operation:
        return change.edit(change.state.operations[outline.id])

    _revive(change, request, reason)
    for operation in sorted((row for row in rows if row.unrecorded), key=lambda row: row.sequence):
        history.catch_up(change, edit(operation))
    for operation in plan.again + plan.discarded:
        if operation.id in request.results:
            _record_by_hand(change, edit(operation), request.results[operation.id])
        else:
            _discard(change, edit(operation))
    for operation in plan.reopened + plan.continued:
        _reopen(change, edit(operation))
        if operation.child_id and operation.child_id not in retried:
            children.collect(change, edit(operation), store.execution(operation.child_id))
    ending.apply_due(change)
    change.rows += reach.audit("retry", execution)
    store.write_locked(change)
    expiry.refresh(execution.id)


def _stop_old_children(plan: Plan, reason: str, reach: Reach) -> None:
    error = error_object("Execution.Stopped", reason or "Stopped because its caller was re-run from the invoke.")
    for invoke in plan.invokes:
        if invoke.child and invoke.stoppable:
            control.stop_each([invoke.child], error, reach)
            control.stop_each(descendants.walk(invoke.child, reach), error, reach)


def _revive(change: Change, request: Request, reason: str) -> None:
    execution = change.execution
    if request.version:
        version = functions.resolve(f"{execution.function}:{request.version}").version
        if version != execution.version:
            execution.moved_from, execution.version = execution.moved_from or execution.version, version
    execution.status, execution.retries = Status.RUNNING, execution.retries + 1
    execution.ended_at = execution.expires_at = execution.purge_at = None
    execution.handled_at = execution.handled_failures = None
    change.note_progress()
    current_operation.note(change, None, None)
    execution.deadline = change.now + timedelta(seconds=execution.execution_timeout)
    # Lambda has no event for a retry. Its clients can read this one, and `retry` tells ours what it was.
    said = f"Retried: {reason}" if reason else "Retried by an operator."
    control.record_resumed(change, said[: limits.REASON_CHARS], retry=execution.retries)
    holding.queue_again(change)
    change.wake()


def _discard(change: Change, operation: Operation) -> None:
    if operation.is_batch:
        batches.forget(change, operation)
    operation.generation += operation.status == "SUCCEEDED"
    operation.discarded, operation.result, operation.due_at = True, None, None


def _record_by_hand(change: Change, step: Operation, result: str) -> None:
    step.status, step.result, step.error, step.ended_at, step.due_at = "SUCCEEDED", result, None, change.now, None
    step.attempt, step.abandoned = step.attempt + 1, False
    step.set_options(by_hand=True)
    history.record(change, step, by_hand=True)


def _reopen(change: Change, operation: Operation) -> None:
    had_finished = operation.finished
    operation.abandoned = operation.woke = False
    if operation.type in ("STEP", "WAIT"):
        return
    operation.status, operation.result, operation.error, operation.ended_at = "STARTED", None, None, None
    operation.replay_children, operation.due_at = False, None
    details: dict[str, Any] = {}
    if operation.is_batch:
        batches.forget(change, operation)
    elif operation.type == "CALLBACK":
        timers.start_callback(change, operation)
    elif operation.type == "CHAINED_INVOKE":
        operation.set_options(outcome=None)
        details["FunctionName"] = operation.option("function")
    if had_finished:
        history.record(change, operation, **details)
