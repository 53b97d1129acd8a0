"""What an action on an execution would do, and doing it only if that is what the user was shown.

A preview boils down to facts, such as one for each wait that Wake would end. The dialog carries their digests, and
the action goes ahead if every fact that holds under the execution's lock is among them. A fact that has fallen away
means that the action does less than the user agreed to, so it is no reason to refuse.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from executions.auth.principal import Principal
from executions.database import clock, sql
from executions.engine import last_steps, places, store
from executions.engine.retrying import retry_plan
from executions.engine.retrying.retry import Request
from executions.errors import Conflict
from executions.models import RETRYABLE, AuditEntry, Execution, Operation, Status, WaitingFor
from executions.services import actions

_MOST_CALLERS = 10


class Changed(Conflict):
    def __init__(self) -> None:
        super().__init__("Nothing was done, because this changed after you opened it. Check it again, then confirm.")


@dataclass(frozen=True)
class Preview:
    facts: list[Any] = field(default_factory=list)
    shown: dict[str, Any] = field(default_factory=dict)  # for the dialog's template
    obstacle: str = ""  # why the action cannot be done now

    @property
    def digests(self) -> set[str]:
        return {hashlib.sha256(ascii(fact).encode()).hexdigest()[:10] for fact in self.facts}


@contextmanager
def confirmed(execution: Execution, preview: Callable[[Execution], Preview], seen: set[str]) -> Iterator[None]:
    """The block runs under the execution's lock, and only if the preview holds nothing that the user has not seen."""
    with sql.atomic():
        if execution.ended and execution.awaited:
            # Deleting it tells the callers that still wait, and locks go from parent to child.
            callers = _invokes_of(execution).filter(status="STARTED").values("execution_id")
            list(Execution.objects.filter(id__in=callers).order_by("id").select_for_update().values_list("id"))
        present = preview(store.execution(execution.id, lock=True))
        if present.obstacle:
            raise Conflict(present.obstacle)
        if not present.digests <= seen:
            raise Changed
        yield


def stop(who: Principal, execution: Execution, *, kill: bool = True, children: bool = True) -> Preview:
    """The steps and children of a large map come and go, so they are confirmed by step name and by function."""
    if execution.ended and not execution.token:
        return _too_late(execution)
    running = list(_open(execution).filter(type="STEP", status="STARTED")) if kill and execution.token else []
    wanted = children and execution.has_children
    descendants, hidden = actions.stoppable_descendants(who, execution.id) if wanted else ([], 0)
    facts = [
        ("run", execution.retries, execution.ended),
        *(("kill", places.generalized(step.label)) for step in running),
        *(("child", child.function) for child in descendants),
    ]
    return Preview(facts, {"running": running, "descendants": descendants, "hidden_descendants": hidden})


def pause(execution: Execution) -> Preview:
    if execution.ended:
        return _too_late(execution)
    return Preview([("run", execution.retries)], obstacle="It is already paused." if execution.paused_at else "")


def resume(execution: Execution) -> Preview:
    if execution.ended:
        return _too_late(execution)
    return Preview([("pause", execution.paused_at)], obstacle="" if execution.paused_at else "It is not paused.")


def wake(execution: Execution, operation_id: str | None, *, only_retries: bool = False) -> Preview:
    if execution.ended:
        return _too_late(execution)
    operations = _open(execution).filter(id=operation_id) if operation_id else _open(execution)
    backoffs = operations.filter(status="PENDING")
    sleeping = list(backoffs if only_retries else backoffs | operations.filter(type="WAIT"))
    recovering = not operation_id and execution.ready_at is not None and execution.ready_at > clock.now()
    if execution.waiting_for == WaitingFor.START and not operation_id and not only_retries:
        return Preview([("start", execution.start_at)], {"sleeping": [], "delayed": True})
    if not sleeping and not recovering:
        return Preview(obstacle="There is no longer a wait or backoff here to end.")
    facts = [*map(_sleep, sleeping), *["next invocation"] * recovering]
    return Preview(facts, {"sleeping": sleeping, "recovering": recovering})


def _sleep(operation: Operation) -> Any:
    """A map's items enter and leave backoff all the time, so there a backoff is confirmed by its step's name."""
    if operation.type == "STEP" and "~" in operation.path:
        return "backoffs", places.generalized(operation.label)
    return operation.id, operation.due_at


def extend(execution: Execution) -> Preview:
    return _too_late(execution) if execution.ended else Preview([("deadline", execution.deadline)])


def mark_handled(execution: Execution) -> Preview:
    if execution.status == Status.SUCCEEDED:
        return _too_late(execution)
    failure = (execution.retries, execution.ended, execution.current_id, execution.error_type)
    return Preview([failure], obstacle="It is already marked as handled." if execution.handled_at else "")


def hold(execution: Execution) -> Preview:
    return Preview(["hold"], obstacle="It is already on hold." if execution.on_hold else "")


def release(execution: Execution) -> Preview:
    if not execution.on_hold:
        return Preview(obstacle="It is not on hold.")
    entry = AuditEntry.objects.filter(execution_id=execution.id, action="hold").order_by("-id").first()
    expired = execution.expires_at is not None and execution.expires_at <= clock.now()
    return Preview([("hold", entry and entry.id), *["expired"] * expired], {"hold": entry, "expired": expired})


def delete(who: Principal, execution: Execution) -> Preview:
    if not execution.ended:
        return Preview(obstacle="It has not ended. Stop it first.")
    if execution.token and last_steps.counted([execution.id]).exists():
        return Preview(obstacle="A step of it is still running, and counts towards a limit. Wait for it, or kill it.")
    callers = _callers_that_need(execution)
    visible = [caller for caller in callers if who.covers(caller.function)]
    facts = [("run", execution.retries), *(("caller", caller.id) for caller in callers)]
    return Preview(facts, {"callers": visible, "hidden_callers": len(callers) - len(visible)})


def _callers_that_need(child: Execution) -> list[Execution]:
    """Those whose retry would carry on with this child, now or after they have failed."""
    invokes = _invokes_of(child).exclude(status="SUCCEEDED").values("execution_id")
    callers = Execution.objects.retained(clock.now()).filter(id__in=invokes).exclude(status=Status.SUCCEEDED)
    return [
        caller
        for caller in callers.order_by("id")[:_MOST_CALLERS]
        if caller.status not in RETRYABLE or child.id in _continued_children(caller)
    ]


def _continued_children(caller: Execution) -> set[UUID | None]:
    operations = list(caller.operations.defer("result").order_by("sequence"))
    return {operation.child_id for operation in retry_plan.plan(caller, operations).continued}


def retry(who: Principal, execution: Execution, request: Request, *, lock: bool = False) -> Preview:
    try:
        plan = actions.preview_retry(who, execution.id, request, lock=lock)
    except Conflict as conflict:
        return Preview(obstacle=str(conflict))
    facts: list[Any] = [
        (part.execution.id, part.execution.retries, [(row.id, row.status) for row in part.again + part.discarded])
        for part in (plan, *plan.descendants())
    ]
    facts += [("undecided", step.execution_id, step.id) for step in plan.all_undecided()]
    facts += [("invoke", invoke.operation.id, invoke.same_child) for invoke in plan.invokes]
    facts += [("still runs", invoke.operation.id) for invoke in plan.invokes if invoke.running]
    obstacle = "It depends on failed executions of functions that you may not see. Ask someone who may to retry it."
    return Preview(facts, {"plan": plan}, obstacle if plan.left_alone else "")


def _open(execution: Execution) -> QuerySet[Operation]:
    operations = execution.operations.filter(status__in=["STARTED", "PENDING"], discarded=False, abandoned=False)
    return operations.defer("result", "error").order_by("sequence")


def _invokes_of(child: Execution) -> QuerySet[Operation]:
    return Operation.objects.filter(child=child, discarded=False)


def _too_late(execution: Execution) -> Preview:
    return Preview(obstacle="It has already ended.")
