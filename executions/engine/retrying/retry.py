"""Retrying an ended execution in place."""

from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Model

from executions import limits
from executions.database import clock, sql
from executions.engine import (
    after_end,
    batches,
    children,
    control,
    current_operation,
    descendants,
    ending,
    expiry,
    functions,
    history,
    pausing,
    store,
    timers,
)
from executions.engine.descendants import Reach
from executions.engine.flow import holding
from executions.engine.retrying import retry_preview
from executions.engine.retrying.retry_plan import Plan
from executions.engine.retrying.retry_preview import Request, preview
from executions.engine.signaling import mailbox
from executions.engine.starting import idempotency_keys
from executions.engine.state import Change, State
from executions.engine.undoing import undo, undo_record
from executions.errors import Conflict, Forbidden, NeedsDecision, Refused, error_object
from executions.models import Execution, Operation, Status

__all__ = ["Request", "after_undos", "preview", "retry"]

# The only rows that a retry can rewrite without replacing their result.
_KEEP_THEIR_RESULT = "NOT t.discarded AND (t.unrecorded IS NOT NULL OR t.status IN ('STARTED', 'PENDING', 'READY'))"


def retry(execution_id: UUID, request: Request, reason: str = "", reach: Reach = descendants.EVERYTHING) -> Execution:
    with sql.atomic():
        plan = preview(execution_id, request, reach, lock=True)
        _check(plan, request)
        _carry_out_all(plan, request, reason, reach)
        return store.execution(execution_id)


def after_undos(execution_id: UUID) -> Execution:
    """The rest of a retry that had failed undos to run first. If one failed again, the execution ends as before."""
    with suppress(Refused), sql.atomic():
        with store.locked(execution_id) as change:
            request = Request(**undo.open_group(change).option("then_retry"))
            if undo.close(change):
                raise Conflict("An undo has failed again.")
        plan = retry_preview.of(change.execution, request, descendants.EVERYTHING, lock=True)
        _check(plan, request)
        _carry_out_all(plan, request, "", descendants.EVERYTHING)
        return store.execution(execution_id)
    with store.locked(execution_id) as change:
        ending.end_undone(change)
    return change.execution


def _carry_out_all(plan: Plan, request: Request, reason: str, reach: Reach) -> None:
    """An execution that has undos to run first leaves its children as they are until then."""
    parts = [plan]
    for part in parts:
        parts += [] if part.undos else part.children
    retried = {part.execution.id for part in parts}
    for part in parts:
        own = request if part is plan else Request(repeat_interrupted=request.repeat_interrupted)
        audit = [] if part is plan else list(reach.audit("retry", part.execution))
        if part.undos:
            audit += [entry for later in part.descendants() for entry in reach.audit("retry", later.execution)]
            _run_undos(part, own, reason, audit)
        else:
            _carry_out(part, own, reason, retried, audit)
    if request.stop_children and not plan.undos:
        _stop_old_children(plan, reason, reach)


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
        if step.status == "SUCCEEDED" or step.type != "STEP":
            what = f"The step {step.label!r} succeeded and was not undone" if step.type == "STEP" else "An invoke ran"
            more = f" Other operations that could be repeated: {others:,}." if others else ""
            raise NeedsDecision(
                f"{what}, and it comes after a step that was undone, so this retry would run it again.{more} "
                "Retry with repeat_interrupted to confirm that.",
                after_undo=True,
            )
        if undo_record.ran_unstored(step):
            problem = f"The step {step.label!r} ran, but its result could not be stored."
        else:
            problem = f"The at-most-once step {step.label!r} was interrupted and may have had its effect."
        more = f" Other steps that may have had their effect: {others:,}." if others else ""
        raise NeedsDecision(
            f"{problem}{more} Find out what was done, then retry with repeat_interrupted to run it again, or have an "
            "admin record its result."
        )


def _run_undos(plan: Plan, request: Request, reason: str, audit: list[Model]) -> None:
    with store.locked(plan.execution.id) as change:
        execution = change.execution
        outcome, execution.ending_as = store.outcome(change.state.execution).error or {}, execution.status
        undo.load_record(change)
        _revive(change, request, reason)
        undos = [change.edit(row) for row in plan.undos]
        for row in sorted((row for row in change.all() if row.unrecorded), key=lambda row: row.sequence):
            if undo_record.is_undo(row):
                history.catch_up(change, change.edit(row))
        undo.reopen(change, undos, outcome)
        for row in undos:
            if row.id in request.results:
                _record_by_hand(change, row, request.results[row.id])
                idempotency_keys.release_taken_by(execution.id, {row.option("step")})
        if not plan.only_undos:
            kept = ("from_operation", "repeat_interrupted", "stop_children")
            undo.open_group(change).set_options(then_retry={name: getattr(request, name) for name in kept})
        ending.carry_on_undoing(change)
        change.rows += audit
    expiry.refresh(execution.id)
    after_end.on_commit(execution)


def _carry_out(plan: Plan, request: Request, reason: str, retried: Collection[UUID], audit: list[Model]) -> None:
    execution = store.execution(plan.execution.id)  # the retry of its parent has moved its purge date
    rows = plan.kept + plan.again + plan.discarded + plan.reopened + plan.continued
    change = Change(State(execution, rows + store.operations(execution, _KEEP_THEIR_RESULT)), clock.now())

    def edit(outline: Operation) -> Operation:
        return change.edit(change.state.operations[outline.id])

    if execution.ended:
        _revive(change, request, reason)
    else:
        _run_again(change)
    if execution.ending_as:
        _supersede_undos(change)
    # A step that is repeated unasked keeps its token, so that the service behind it can refuse the duplicate.
    # The step that sends out a callback's id has a new one to send.
    senders = {row.id for row in rows if row.is_wait_for_callback}
    same_token = {row.id for row in plan.repeated if row.parent_id not in senders}
    for operation in sorted((row for row in change.all() if row.unrecorded), key=lambda row: row.sequence):
        history.catch_up(change, edit(operation))
    for operation in plan.again + plan.discarded:
        if operation.id in request.results:
            _record_by_hand(change, edit(operation), request.results[operation.id])
        else:
            _discard(change, edit(operation), same_token=operation.id in same_token)
    for operation in plan.reopened + plan.continued:
        _reopen(change, edit(operation))
        edit(operation).child_id = operation.child_id  # the plan has followed a child that continued as a new one
        if operation.child_id and operation.child_id not in retried:
            children.collect(change, edit(operation), store.execution(operation.child_id))
    mailbox.after_retry(change)
    ending.apply_due(change)
    change.rows += audit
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
    # Lambda has no event for a retry. Its clients can read this one, and `retry` tells ours what it was.
    said = f"Retried: {reason}" if reason else "Retried by an operator."
    pausing.record_resumed(change, said[: limits.REASON_CHARS], retry=execution.retries)
    _run_again(change, queues=True)


def _run_again(change: Change, *, queues: bool = False) -> None:
    execution = change.execution
    change.note_progress()
    current_operation.note(change, None, None)
    execution.deadline = change.now + timedelta(seconds=execution.execution_timeout)
    if queues:
        holding.queue_again(change)
    change.wake()


def _supersede_undos(change: Change) -> None:
    """The undone steps are about to run again, so undoing them again will be no duplicate either."""
    change.execution.ending_as, change.execution.failed_undos = "", 0
    rows = store.operations(change.execution, "t.sub_type IN (%s, %s)", undo_record.GROUP, undo_record.UNDO)
    if group := undo_record.current_group(rows):
        idempotency_keys.release_taken_by(change.execution.id, {row.id for row in undo_record.current_undos(rows)})
        change.edit(group).set_options(superseded=True)


def _discard(change: Change, operation: Operation, *, same_token: bool) -> None:
    if operation.is_batch:
        batches.forget(change, operation)
    operation.generation += operation.status == "SUCCEEDED" and not same_token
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
