"""What an operator can do to one execution. Each replies with the execution, or 409 if its status forbids it."""

from typing import Any
from uuid import UUID

from ninja import Field, Router, Schema

from executions import models
from executions.api import base, schemas
from executions.auth import lookup
from executions.auth.principal import Permission
from executions.engine.retrying import retry
from executions.engine.retrying.retry_plan import Plan
from executions.engine.undoing import cancelling
from executions.errors import Invalid
from executions.formats import values
from executions.presenters import records
from executions.services import actions

router = Router(tags=["Control"])
_OPERATION = "An operation's id or, if no other has it, its name."


class Stop(base.Reasoned):
    kill: bool = Field(False, description="Kill a step that is running, instead of letting it finish.")
    children: bool = Field(False, description="Also stop the executions that it invoked.")


class Cancel(base.Reasoned):
    dry_run: bool = Field(False, description="Reply with what would be undone, and change nothing.")


class Pause(base.Reasoned):
    pause_deadline: bool = Field(False, description="The time spent paused does not count against its deadline.")


class Wake(base.Reasoned):
    operation: str | None = Field(None, description=f"{_OPERATION} Left out, every wait and backoff ends.")
    only_retries: bool = Field(False, description="End backoffs, and leave waits alone.")


class Extend(base.Reasoned):
    seconds: int = Field(strict=True)


class Retry(base.Reasoned):
    dry_run: bool = Field(False, description="Reply with the plan, and change nothing.")
    from_operation: str | None = Field(None, description=f"Re-run from here, discarding all after it. {_OPERATION}")
    repeat_interrupted: bool = Field(False, description="The plan's `undecided` operations may run again.")
    only_undos: bool = Field(False, description="Run only the undos that failed. So does `from_operation` on one.")
    stop_children: bool = Field(False, description="Stop children that still run and that this re-run replaces.")
    results: dict[str, Any] = Field({}, description="For an admin: results to record by hand, by step id or name.")
    version: str | None = Field(None, description="Carry on under this version or alias, if it passes a replay check.")
    revision: int | None = Field(None, description="A plan's `revision`: refuse if the execution has changed since.")


class RepeatedInvoke(Schema):
    operation: str
    child: UUID | None = Field(
        description="The earlier child. Null if it is gone, or outside this API key's functions."
    )
    same_child: bool = Field(description="Its idempotency key gives the earlier child again, for the same input.")
    running: bool = Field(description="The earlier child has not ended. See `stop_children`.")


class ExecutionPlan(Schema):
    execution: str
    parent: UUID | None
    revision: int
    kept: list[schemas.OperationOutline] = Field(description="Replayed as recorded.")
    again: list[schemas.OperationOutline] = Field(description="Run again, with their attempts reset.")
    discarded: list[schemas.OperationOutline] = Field(description="Forgotten; run again if the handler gets there.")
    reopened: list[schemas.OperationOutline] = Field(description="Contexts that are entered again.")
    continued: list[schemas.OperationOutline] = Field(description="Carry on where they were.")
    undecided: list[schemas.OperationOutline] = Field(description="Need `repeat_interrupted`, or one of `results`.")
    undos: list[schemas.OperationOutline] = Field(description="Undos that failed or never ran. They run first.")
    undone: list[schemas.OperationOutline] = Field(description="Steps that were undone, and so count as not done.")
    repeated: list[schemas.OperationOutline] = Field(description="Of `undecided`: done, not undone, and run again.")
    repeats_nothing: bool
    never_run: dict[str, int] = Field(description="By the id of a reopened map or parallel: items that have not begun.")


class RetryPlan(ExecutionPlan):
    invokes: list[RepeatedInvoke] = Field(description="Invokes that had a child and are made again.")
    children: list[ExecutionPlan] = Field(description="Failed descendants that are retried with it, parents first.")
    left_alone: int = Field(description="Failed children outside this API key's functions. Any prevents the retry.")


class ExecutionCancelPlan(Schema):
    execution: str
    parent: UUID | None
    undone: list[schemas.OperationOutline] = Field(description="Steps whose undos run, in that order.")
    running: list[schemas.OperationOutline] = Field(description="Steps that finish first, and are then undone too.")
    unknown: list[schemas.OperationOutline] = Field(description="Steps that may have had their effect. Not undone.")
    runs_first_step: bool = Field(
        description="It continues another execution and has not begun, so a first step with an undo runs and is undone."
    )


class CancelPlan(ExecutionCancelPlan):
    children: list[ExecutionCancelPlan] = Field(description="Descendants that are cancelled first, parents first.")
    left_running: int = Field(description="Descendants that another caller needs, or outside this API key's functions.")


def _cancel_plan(plan: cancelling.Preview) -> records.Record:
    steps = {"undone": plan.undone, "running": plan.running, "unknown": plan.unknown}
    outlines = {name: [records.operation_outline(row) for row in rows] for name, rows in steps.items()}
    about = {"execution": str(plan.execution.id), "parent": plan.execution.parent_id}
    return outlines | about | {"runs_first_step": plan.runs_first_step}


def _plan(plan: Plan) -> records.Record:
    invokes = [
        {
            "operation": invoke.operation.id,
            "child": invoke.child and invoke.child.id,
            "same_child": invoke.same_child,
            "running": invoke.running,
        }
        for invoke in plan.invokes
    ]
    children = [_execution_plan(child) for child in plan.descendants()]
    return _execution_plan(plan) | {"invokes": invokes, "children": children, "left_alone": plan.left_alone}


def _execution_plan(plan: Plan) -> records.Record:
    lists = ("kept", "again", "discarded", "reopened", "continued", "undecided", "undos", "undone", "repeated")
    return {name: [records.operation_outline(row) for row in getattr(plan, name)] for name in lists} | {
        "execution": str(plan.execution.id),
        "revision": plan.execution.revision,
        "repeats_nothing": plan.repeats_nothing,
        "parent": plan.execution.parent_id,
        "never_run": plan.never_run,
    }


def _operation_id(execution: models.Execution, reference: str) -> str:
    current = execution.operations.filter(discarded=False).values_list("id", flat=True)
    if reference.isprintable() and current.filter(id=reference).exists():
        return reference
    named = list(current.filter(name=reference)[:2])
    if len(named) != 1:
        problem = "several operations named" if named else "no operation"
        raise Invalid(f"This execution has {problem} {reference[:80]!r}. Give an id from its list of operations.")
    return named[0]


def _shown(request: base.Request, execution: models.Execution) -> records.Record:
    return records.execution(execution, request.auth)


def _action(path: str, auth: base.Token = base.OPERATE) -> Any:
    return router.post(f"/executions/{{id}}/{path}", auth=auth, response=schemas.Execution)


@_action("stop")
def stop_execution(request: base.Request, id: str, body: Stop = base.optional(Stop)) -> Any:
    return _shown(request, actions.stop(request.auth, id, body.why, kill=body.kill, children=body.children))


@router.post("/executions/{id}/cancel", auth=base.OPERATE, response=schemas.Execution | CancelPlan)
def cancel_execution(request: base.Request, id: str, body: Cancel = base.optional(Cancel)) -> Any:
    """Cancel its children and run its undos. It then ends as STOPPED, with the error type `Execution.Cancelled`."""
    if not body.dry_run:
        return _shown(request, actions.cancel(request.auth, id, body.why))
    plan = actions.preview_cancel(request.auth, id)
    return _cancel_plan(plan) | {"children": list(map(_cancel_plan, plan.children)), "left_running": plan.left_running}


@_action("pause")
def pause_execution(request: base.Request, id: str, body: Pause = base.optional(Pause)) -> Any:
    return _shown(request, actions.pause(request.auth, id, body.why, pause_deadline=body.pause_deadline))


@_action("resume")
def resume_execution(request: base.Request, id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    return _shown(request, actions.resume(request.auth, id, body.why))


@router.post("/executions/{id}/retry", auth=base.OPERATE, response=schemas.Execution | RetryPlan)
def retry_execution(request: base.Request, id: str, body: Retry = base.optional(Retry)) -> Any:
    """Retry in place. With `dry_run`, the reply is the plan."""
    who = request.auth
    execution = lookup.execution(who, id, Permission.ADMINISTER if body.results else Permission.OPERATE)
    asked = retry.Request(
        from_operation=None if body.from_operation is None else _operation_id(execution, body.from_operation),
        repeat_interrupted=body.repeat_interrupted,
        stop_children=body.stop_children,
        only_undos=body.only_undos,
        results={_operation_id(execution, step): values.as_step_result(value) for step, value in body.results.items()},
        version=(body.version or "").strip() or None,
        revision=body.revision,
    )
    if body.dry_run:
        return _plan(actions.preview_retry(who, id, asked))
    return _shown(request, actions.retry(who, id, body.why, asked))


@_action("wake")
def wake_execution(request: base.Request, id: str, body: Wake = base.optional(Wake)) -> Any:
    """End a wait or a backoff early."""
    who = request.auth
    one = None if body.operation is None else _operation_id(lookup.execution(who, id), body.operation)
    return _shown(request, actions.wake(who, id, body.why, operation_id=one, only_retries=body.only_retries))


@_action("extend")
def extend_deadline(request: base.Request, id: str, body: Extend) -> Any:
    return _shown(request, actions.extend_deadline(request.auth, id, body.seconds, body.why))


@_action("mark-handled")
def mark_handled(request: base.Request, id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    """Take a failure off the overview."""
    return _shown(request, actions.mark_handled(request.auth, id, body.why))


@_action("hold", base.ADMINISTER)
def hold_execution(request: base.Request, id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    """Keep it, and its children, past retention."""
    return _shown(request, actions.set_hold(request.auth, id, True, body.why))


@_action("release-hold", base.ADMINISTER)
def release_hold(request: base.Request, id: str, body: base.Reasoned = base.NO_REASON) -> Any:
    return _shown(request, actions.set_hold(request.auth, id, False, body.why))
