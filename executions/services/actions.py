"""Every action on an execution, callback or function: checked against the role, done by the engine, and audited.

A button, an admin route and a Lambda call for the same action all call the one function here.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db import connection

from executions.auth import audit, lookup
from executions.auth.principal import Permission, Principal
from executions.database import sql
from executions.engine import callbacks, control, descendants, functions, last_steps
from executions.engine.retrying import retry as retrying
from executions.engine.retrying.retry_plan import Plan
from executions.engine.signaling import chains
from executions.engine.starting import start as starting
from executions.engine.undoing import cancelling
from executions.errors import ErrorObject, error_object
from executions.formats import payloads
from executions.models import Callback, Execution
from executions.presenters import visibility

Id = UUID | str
OPERATE, ADMINISTER = Permission.OPERATE, Permission.ADMINISTER


@contextmanager
def _audited(
    who: Principal, permission: Permission, action: str, execution_id: Id, reason: str, **details: Any
) -> Iterator[UUID]:
    execution = lookup.execution(who, execution_id, permission)
    reason = payloads.reason(reason)
    with sql.atomic():
        yield execution.id
        audit.record(who, action, execution, reason=reason, **{name: value for name, value in details.items() if value})


def _reach(who: Principal, execution_id: UUID, reason: str = "") -> descendants.Reach:
    """An action spreads only within the principal's functions, and is audited on each child that it reaches."""
    reason = payloads.reason(reason)
    return descendants.Reach(
        who.covers, lambda action, child: [audit.entry(who, action, child, reason=reason, through=str(execution_id))]
    )


def _newest(who: Principal, execution_id: Id) -> UUID:
    """Locks it. Whoever stops or cancels an execution that has continued as a new one means the one that runs."""
    return chains.latest(lookup.execution(who, execution_id, OPERATE), lock=True).id


def start(
    who: Principal, function: str, input: str | None = None, *, reason: str = "", **options: Any
) -> starting.Started:
    """`options` are those of `engine.starting.start.start`: name, tenant_id, client_context, trace_id."""
    who.require(OPERATE, functions.split(function)[0])
    reason = payloads.reason(reason)
    return starting.start(
        function, input, if_created=lambda new: [audit.entry(who, "start", new, reason=reason)], **options
    )


def stop(
    who: Principal,
    execution_id: Id,
    reason: str = "",
    *,
    error: ErrorObject | None = None,
    kill: bool = False,
    children: bool = False,
) -> Execution:
    """The execution's error is `error` or, failing that, the reason."""
    details = {"kill": kill, "children": children}
    with sql.atomic(), _audited(who, OPERATE, "stop", _newest(who, execution_id), reason, **details) as found:
        if error is None:
            error = error_object("Execution.Stopped", reason.strip() or f"Stopped by {who.name}.")
        return control.stop(found, error, kill=kill, children=children, reach=_reach(who, found, reason))


def stoppable_descendants(who: Principal, execution_id: Id) -> tuple[list[Execution], int]:
    """What a stop with `children` would end, and how many children of other functions it would leave running."""
    execution = lookup.execution(who, execution_id, OPERATE)
    live = [child for child in descendants.walk(execution, _reach(who, execution.id)) if not child.ended]
    within_reach = [child for child in live if who.covers(child.function)]
    return within_reach, len(live) - len(within_reach)


def cancel(who: Principal, execution_id: Id, reason: str = "") -> Execution:
    """It stays RUNNING while its running steps report, its children end and its undos run."""
    with sql.atomic(), _audited(who, OPERATE, "cancel", _newest(who, execution_id), reason) as found:
        return cancelling.cancel(found, reason.strip() or f"Cancelled by {who.name}.", _reach(who, found, reason))


def preview_cancel(who: Principal, execution_id: Id) -> cancelling.Preview:
    execution = chains.latest(lookup.execution(who, execution_id, OPERATE))
    return cancelling.preview(execution, _reach(who, execution.id))


def pause(who: Principal, execution_id: Id, reason: str = "", *, pause_deadline: bool = False) -> Execution:
    with _audited(who, OPERATE, "pause", execution_id, reason, pause_deadline=pause_deadline) as found:
        return control.pause(found, reason.strip(), pause_deadline=pause_deadline)


def resume(who: Principal, execution_id: Id, reason: str = "") -> Execution:
    with _audited(who, OPERATE, "resume", execution_id, reason) as found:
        return control.resume(found, reason.strip())


def preview_retry(
    who: Principal, execution_id: Id, request: retrying.Request | None = None, *, lock: bool = False
) -> Plan:
    found = lookup.execution(who, execution_id, OPERATE).id
    plan = retrying.preview(found, request or retrying.Request(), _reach(who, found), lock=lock)
    for part in (plan, *plan.descendants()):
        visibility.conceal_invokes(who, part.kept + part.again + part.discarded + part.continued + part.undecided)
    return plan


def retry(who: Principal, execution_id: Id, reason: str = "", request: retrying.Request | None = None) -> Execution:
    """Also re-runs from an operation, and records steps' results by hand, which only an admin may."""
    request = request or retrying.Request()
    details = {
        "from_operation": request.from_operation,
        "repeat_interrupted": request.repeat_interrupted,
        "recorded_by_hand": list(request.results),
        "version": request.version,
        "stop_children": request.stop_children,
        "only_undos": request.only_undos,
    }
    with _audited(who, ADMINISTER if request.results else OPERATE, "retry", execution_id, reason, **details) as found:
        return retrying.retry(found, request, reason.strip(), _reach(who, found, reason))


def wake(
    who: Principal, execution_id: Id, reason: str = "", *, operation_id: str | None = None, only_retries: bool = False
) -> Execution:
    with _audited(who, OPERATE, "wake", execution_id, reason, operation=operation_id) as found:
        return control.wake(found, operation_id, only_retries=only_retries)


def extend_deadline(who: Principal, execution_id: Id, seconds: int, reason: str = "") -> Execution:
    with _audited(who, OPERATE, "extend_deadline", execution_id, reason, seconds=seconds) as found:
        return control.extend_deadline(found, seconds)


def mark_handled(who: Principal, execution_id: Id, reason: str = "") -> Execution:
    with _audited(who, OPERATE, "mark_handled", execution_id, reason) as found:
        return control.mark_handled(found)


def set_hold(who: Principal, execution_id: Id, held: bool, reason: str = "") -> Execution:
    with _audited(who, ADMINISTER, "hold" if held else "release_hold", execution_id, reason) as found:
        return control.set_hold(found, held)


def delete(who: Principal, execution_id: Id, reason: str = "") -> Execution:
    if not connection.in_atomic_block:  # no worker could see a kill before the caller commits
        last_steps.kill([lookup.execution(who, execution_id, ADMINISTER).id])
    with _audited(who, ADMINISTER, "delete", execution_id, reason) as found:
        return control.delete(found)


def succeed_callback(who: Principal, callback_id: str, result: str | None = None, comment: str = "") -> Callback:
    """`result` is the text that the handler gets or, for an approval, the JSON of the form's values."""
    comment = payloads.reason(comment, "The comment")
    callback = lookup.callback(who, callback_id, Permission.ANSWER)
    callbacks.succeed(callback, result, _answerer(who, "approve", callback, comment), comment)
    return callback


def fail_callback(who: Principal, callback_id: str, error: ErrorObject | None = None, comment: str = "") -> Callback:
    comment = payloads.reason(comment, "The comment")
    callback = lookup.callback(who, callback_id, Permission.ANSWER)
    callbacks.fail(callback, error, _answerer(who, "reject", callback, comment), comment)
    return callback


def _answerer(who: Principal, action: str, callback: Callback, comment: str) -> callbacks.Answerer:
    entry = audit.entry(who, action, function=callback.function, reason=comment, operation=callback.operation_id)
    entry.execution_id = callback.execution_id
    return callbacks.Answerer(who.name, who.groups, entry)


def heartbeat_callback(who: Principal, callback_id: str) -> Callback:
    """Not audited: heartbeats come every few seconds and decide nothing."""
    callback = lookup.callback(who, callback_id, Permission.ANSWER)
    callbacks.heartbeat(callback)
    return callback


def configure_function(who: Principal, name: str, overrides: Mapping[str, int | None], reason: str = "") -> None:
    """`overrides` holds any of timeout, execution_timeout and retention_days; None goes back to the code's value."""
    who.require(ADMINISTER, name)
    with sql.atomic():
        functions.configure(name, overrides)
        audit.record(who, "configure_function", function=name, reason=payloads.reason(reason), set=dict(overrides))
