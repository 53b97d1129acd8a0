"""Retrying an ended execution in place."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from uuid import UUID

from executions import limits
from executions.engine import (
    children,
    control,
    ending,
    expiry,
    functions,
    history,
    idempotency_keys,
    retry_plan,
    sql,
    store,
    timers,
)
from executions.engine.retry_plan import Plan
from executions.engine.state import Change
from executions.errors import Conflict, Invalid, NeedsDecision, NotFound
from executions.formats import payloads
from executions.models import RETRYABLE, Execution, Operation, Status


@dataclass(frozen=True)
class Request:
    from_operation: str | None = None
    repeat_interrupted: bool = False  # the operator's word that interrupted at-most-once steps may run again
    # Results to record by hand instead of running these steps, by operation id, as the step's serializer writes them.
    results: Mapping[str, str] = field(default_factory=dict)
    # Carry on under this version or alias. The worker checks the replay first, and moves it back if that fails.
    version: str | None = None
    # The plan's `execution.revision`, to refuse the retry if the execution has changed since that preview.
    revision: int | None = None


def preview(execution_id: UUID, request: Request) -> Plan:
    return _plan(store.execution(execution_id), request, lock=False)


def retry(execution_id: UUID, request: Request, reason: str = "") -> Execution:
    with sql.atomic():
        execution = store.execution(execution_id, lock=True)
        plan = _plan(execution, request, lock=True)
        if request.revision not in (None, execution.revision):
            raise Conflict("The execution has changed since this preview. Look at the new one.")
        undecided = plan.all_undecided()
        if undecided and not request.repeat_interrupted:
            names = ", ".join(repr(step.label) for step in undecided[:5])
            raise NeedsDecision(
                f"The at-most-once step {names} was interrupted and may have had its effect. Find out, then retry "
                "with repeat_interrupted to run it again, or have an admin record its result."
            )
        _carry_out(plan, request, reason)
        return store.execution(execution_id)


def _plan(execution: Execution, request: Request, *, lock: bool) -> Plan:
    if execution.status not in RETRYABLE and not (execution.ended and request.from_operation):
        raise Conflict(f"Cannot retry this execution: it is {execution.status}.")
    if execution.token and (request.from_operation or request.results):
        raise Conflict("A step of this execution is still running. Wait for it to finish, or kill it.")
    if request.version:
        functions.resolve(f"{execution.function}:{request.version}")
    plan = retry_plan.plan(execution, store.operations(execution, store.ALL), request.from_operation)
    steps = {operation.id for operation in plan.again if operation.type == "STEP"}
    for operation_id, result in request.results.items():
        if operation_id not in steps:
            raise Invalid("A result can be recorded only for a step that this retry would run again.")
        payloads.check_size(result, limits.OPERATION_BYTES, "The result")
    plan.undecided = [step for step in plan.undecided if step.id not in request.results]
    for child_id in dict.fromkeys(operation.child_id for operation in plan.continued if operation.child_id):
        try:
            child = store.execution(child_id, lock=lock)
        except NotFound:
            raise Conflict(
                "An execution that this one invoked has been deleted. Re-run from that invoke to start a new one."
            ) from None
        if child.status in RETRYABLE:
            plan.children.append(_plan(child, Request(), lock=lock))
    return plan


def _carry_out(plan: Plan, request: Request, reason: str) -> None:
    for child in plan.children:
        _carry_out(child, Request(), reason)
    with store.locked(plan.execution.id, store.ALL) as change:
        _revive(change, request, reason)
        for operation in change.all():
            if operation.unrecorded:
                history.catch_up(change, change.edit(operation))
        for operation in plan.again + plan.discarded:
            if operation.id in request.results:
                _record_by_hand(change, change.edit(operation), request.results[operation.id])
            else:
                _discard(change.edit(operation))
        for operation in plan.reopened + plan.continued:
            _reopen(change, change.edit(operation))
        ending.apply_due(change)
    expiry.refresh(plan.execution.id)
    if plan.execution.keyed:
        idempotency_keys.follow(plan.execution.id)


def _revive(change: Change, request: Request, reason: str) -> None:
    execution = change.execution
    if request.version:
        version = functions.resolve(f"{execution.function}:{request.version}").version
        if version != execution.version:
            execution.moved_from, execution.version = execution.moved_from or execution.version, version
    execution.status, execution.retries, execution.crashes = Status.RUNNING, execution.retries + 1, 0
    execution.ended_at = execution.expires_at = execution.purge_at = execution.handled_at = None
    execution.current_id = execution.current_name = execution.error_type = execution.error_message = ""
    execution.deadline = change.now + timedelta(seconds=execution.execution_timeout)
    # Lambda has no event for a retry. Its clients can read this one, and `retry` tells ours what it was.
    said = f"Retried: {reason}" if reason else "Retried by an operator."
    control.record_resumed(change, said[: limits.REASON_CHARS], retry=execution.retries)
    change.wake()


def _discard(operation: Operation) -> None:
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
    if operation.type == "CALLBACK":
        timers.start_callback(change, operation)
    elif operation.type == "CHAINED_INVOKE":
        operation.set_options(outcome=None)
        details["FunctionName"] = operation.option("function")
    if had_finished:
        history.record(change, operation, **details)
    if operation.child_id:
        children.collect(change, operation, store.execution(operation.child_id))
