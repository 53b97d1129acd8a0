"""Reading what a retry would do to an execution and to those that it has invoked. It writes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from uuid import UUID

from executions import limits
from executions.database import clock, sql
from executions.engine import descendants, functions, store
from executions.engine.descendants import Reach
from executions.engine.retrying import retry_plan
from executions.engine.retrying.retry_plan import Plan, RepeatedInvoke
from executions.engine.signaling import chains
from executions.engine.starting import idempotency_keys
from executions.engine.undoing import undo_record
from executions.errors import Conflict, Invalid, NotFound
from executions.formats import payloads
from executions.models import RETRYABLE, Execution, IdempotencyKey, Operation

# Planning a large execution takes seconds between two statements, which PostgreSQL would take for a frozen process.
_LARGE = 5000
_LARGE_FROZEN_AFTER = "120s"


@dataclass(frozen=True)
class Request:
    from_operation: str | None = None
    repeat_interrupted: bool = False  # the operator confirms that steps that may have had their effect run again
    # Results to record by hand instead of running these steps, by operation id, as the step's serializer writes them.
    results: Mapping[str, str] = field(default_factory=dict)
    # Carry on under this version or alias. The worker checks the replay first, and moves it back if that fails.
    version: str | None = None
    # The plan's `execution.revision`, to refuse the retry if the execution has changed since that preview.
    revision: int | None = None
    stop_children: bool = False  # stop the old children, if they still run, of invokes that start new ones
    only_undos: bool = False  # run the undos that failed, and then end as before. So does `from_operation` on one.


def preview(execution_id: UUID, request: Request, reach: Reach = descendants.EVERYTHING, *, lock: bool = False) -> Plan:
    """With `lock`, which needs a transaction, every execution that the plan depends on stays as it is."""
    execution = store.execution(execution_id, lock=lock)
    if execution.continued_as:
        raise Conflict(
            "This execution continued as a new one, so it cannot be run again. Retry the latest execution of its chain."
        )
    if execution.status not in RETRYABLE and not (execution.ended and request.from_operation):
        raise Conflict(f"Cannot retry this execution: it is {execution.status}.")
    if execution.token and (request.from_operation or request.results):
        raise Conflict("A step of this execution is still running. Wait for it to finish, or kill it.")
    return of(execution, request, reach, lock=lock)


def of(execution: Execution, request: Request, reach: Reach, *, lock: bool) -> Plan:
    """`preview`, whatever the execution's status."""
    if request.version:
        functions.resolve(f"{execution.function}:{request.version}")
    plan = _plan(execution, request, lock)
    steps = {operation.id for operation in plan.undos or plan.again if operation.type == "STEP"}
    for operation_id, result in request.results.items():
        if operation_id not in steps and plan.undos:
            raise Invalid("While an undo has failed, only an undo can be recorded by hand. Settle the undos first.")
        if operation_id not in steps:
            raise Invalid("A result can be recorded only for a step that this retry would run again.")
        payloads.check_size(result, limits.OPERATION_BYTES, "The result")
    plan.undecided = [step for step in plan.undecided if step.id not in request.results]
    plan.invokes = _repeated_invokes(plan, reach)
    _add_failed_children(plan, reach, lock)
    return plan


def _plan(execution: Execution, request: Request, lock: bool) -> Plan:
    if lock and execution.operation_count > _LARGE and sql.is_postgres():
        sql.run(f"SET LOCAL idle_in_transaction_session_timeout = '{_LARGE_FROZEN_AFTER}'")
    if execution.token and execution.ending_as:
        raise Conflict("A step of an execution that was being undone is still running. Wait for it, or kill it.")
    rows, origin = store.outlines(execution), request.from_operation
    from_an_undo = any(row.id == origin and (undo_record.is_undo(row) or undo_record.is_group(row)) for row in rows)
    if not (request.only_undos or from_an_undo):
        return retry_plan.plan(execution, rows, origin)
    plan = retry_plan.plan_undos(execution, rows, origin)
    if not plan.undos:
        raise Conflict("That is not an undo that has failed." if origin else "No undo of this execution has failed.")
    return plan


def _add_failed_children(root: Plan, reach: Reach, lock: bool) -> None:
    """Depth first, and each execution once, though an idempotency key can give several callers the same child."""
    seen, callers = {root.execution.id}, {root.execution.id}
    stack = [(root, iter(list(root.continued)))]
    while stack:
        plan, operations = stack[-1]
        if (operation := next(operations, None)) is None:
            stack.pop()
            callers.remove(plan.execution.id)
        elif operation.child_id in callers:
            # A cycle from before they were refused. Made afresh, the invoke fails instead of waiting for itself.
            plan.continued.remove(operation)
            plan.again.append(operation)
        elif operation.child_id and operation.child_id not in seen:
            seen.add(operation.child_id)
            child = _child(operation.child_id, lock)
            operation.child_id = child.id
            seen.add(child.id)
            if child.status in RETRYABLE and not reach.covers(child.function):
                root.left_alone += 1
            elif child.status in RETRYABLE:
                plan.children.append(below := _plan(child, Request(), lock))
                stack.append((below, iter(list(below.continued))))
                callers.add(child.id)


def _child(child_id: UUID, lock: bool) -> Execution:
    try:
        return chains.latest(store.execution(child_id), lock=lock)
    except NotFound:
        raise Conflict(
            "An execution that this one invoked has been deleted. Re-run from that invoke to start a new one."
        ) from None


def _repeated_invokes(plan: Plan, reach: Reach) -> list[RepeatedInvoke]:
    invokes = [operation for operation in plan.again + plan.discarded if operation.child_id]
    if not invokes:
        return []
    now = clock.now()
    invoked = Operation.objects.filter(execution_id=plan.execution.id, child__isnull=False).values("child_id")
    children = {child.id: child for child in Execution.objects.retained(now).filter(id__in=invoked)}
    keys = IdempotencyKey.objects.in_force(now).filter(kind=idempotency_keys.FUNCTION, execution_id__in=invoked)
    keyed = set(keys.values_list("execution_id", flat=True))

    def repeated(operation: Operation) -> RepeatedInvoke:
        child = children.get(operation.child_id) if operation.child_id else None
        hidden = child is not None and not reach.covers(child.function)
        running = child is not None and not child.ended
        return RepeatedInvoke(operation, None if hidden else child, operation.child_id in keyed, running, hidden)

    return [repeated(operation) for operation in invokes]
