"""Applying a handler's updates: a pure transition from state and updates to rows and events."""

import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from executions.database.rows import build
from executions.engine import batches, ending, history, paths, timers
from executions.engine.checkpoints.updates import Update, check_depth, check_operation_count
from executions.engine.signaling import mailbox
from executions.engine.state import Change
from executions.engine.undoing import undo
from executions.errors import Invalid
from executions.formats import payloads
from executions.models import Operation, Status

StartChild = Callable[[Change, Operation, Update], None]


def apply(change: Change, updates: Sequence[Update], start_child: StartChild) -> None:
    execution = change.execution
    execution.checkpoints += 1
    if execution.is_due(change.now) and not execution.ended:
        ending.apply_due(change)
    for update in updates:
        if not _wanted(change, update):
            continue
        if update.type == "EXECUTION":
            _end_execution(change, update, is_last=update is updates[-1])
            continue
        operation, execution.moved_from = _operation(change, update), ""
        if update.action == "START":
            _start(change, operation, update, start_child)
        else:
            _finish(change, operation, update)
        if update.type == "STEP":
            undo.note_step(change, operation)
        if update.action != "START" or update.type not in ("STEP", "CONTEXT"):
            change.note_progress()


def _wanted(change: Change, update: Update) -> bool:
    """While pausing or after the end, nothing new begins, but work that has begun is still heard."""
    execution = change.execution
    if update.awaits_reply and execution.must_suspend:
        return False
    return not execution.outlived or update.type == "STEP" or (update.type, update.action) == ("CONTEXT", "START")


def _end_execution(change: Change, update: Update, *, is_last: bool) -> None:
    if not is_last:
        raise Invalid("An EXECUTION update must be the last of its checkpoint.")
    ending.release_claim(change)
    status = Status.SUCCEEDED if update.action == "SUCCEED" else Status.FAILED
    ending.end_execution(change, status, result=update.payload, error=update.error)


def _operation(change: Change, update: Update) -> Operation:
    """The row to change, after checking that the update is legal for it."""
    operation = change.get(update.id)
    if operation is None:
        if update.action == "CANCEL":
            raise Invalid(f"Cannot CANCEL {update.label}: it has not started.")
        return _create(change, update)
    if (operation.type, operation.parent_id) != (update.type, update.parent_id or operation.parent_id):
        raise Invalid(f"Operation {update.id} was recorded with another type or parent.")
    if update.action == "START":
        # A retry keeps a reopened context's row, and SDKs may announce again what a crash interrupted.
        legal = operation.status in ("READY", "STARTED") and update.type in ("STEP", "CONTEXT")
    else:
        legal = operation.status in ("READY", "STARTED")
    if not legal:
        raise Invalid(f"Cannot {update.action} {update.label}: it is {operation.status}.")
    operation = change.edit(operation)
    operation.woke = False
    return operation


def _create(change: Change, update: Update) -> Operation:
    execution = change.execution
    parent = change.get(update.parent_id) if update.parent_id else None
    if update.parent_id and (parent is None or parent.type != "CONTEXT"):
        raise Invalid(f"The parent of {update.label}, {update.parent_id}, is not a context of this execution.")
    # What a retry discarded takes its own place again, so that a retry works at the limit too.
    if (discarded := change.stored(update.id)) is None:
        execution.operation_count += 1
        check_operation_count(execution.operation_count)
    sequence = discarded.sequence if discarded else execution.operation_count
    path = update.path or _path_by_arrival(parent, update, sequence)
    if update.type == "CONTEXT":
        check_depth(path)
    values = {
        "execution_id": execution.id,
        "id": update.id,
        "parent_id": update.parent_id,
        "name": update.name,
        "type": update.type,
        "sub_type": update.sub_type,
        "status": "STARTED",
        "sequence": sequence,
        "path": path,
        "started_at": change.backdated(update.began_at),
        "at_most_once": update.type == "STEP" and update.at_most_once,
        "abandoned": parent is not None and not parent.open,
        "generation": discarded.generation if discarded else 0,
    }
    return change.add(build(Operation, values))


def _path_by_arrival(parent: Operation | None, update: Update, sequence: int) -> str:
    segment = paths.branch_segment(update.id) if parent and parent.is_batch else sequence
    return f"{parent.path if parent else ''}/{segment}"


def _start(change: Change, operation: Operation, update: Update, start_child: StartChild) -> None:
    operation.status = "STARTED"
    if update.options:
        operation.set_options(**update.options)
        if update.options.get("queued"):  # the step waits for its limit, and starts when it has its turn
            operation.status = "READY"
            return
    if update.type == "CHAINED_INVOKE":
        start_child(change, operation, update)
        return
    if update.type == "WAIT":
        operation.set_options(seconds=update.seconds)
        until = operation.option("until")
        moment = change.now + timedelta(seconds=update.seconds) if until is None else datetime.fromtimestamp(until, UTC)
        timers.set_due(change, operation, moment)
    elif operation.is_signal_wait:
        operation.set_options(timeout=update.seconds or None)
        timers.start_callback(change, operation)
    elif update.type == "CALLBACK":
        operation.callback_id = secrets.token_hex(24)
        operation.set_options(timeout=update.seconds or None, heartbeat=update.heartbeat_seconds or None)
        if not update.path:
            operation.set_options(awaited_after=timers.AT_THE_END)
        timers.start_callback(change, operation)
        if update.approval:
            form = dict(update.approval)
            change.callback_fields[operation.id] = {"group": form.pop("group"), "approval": form}
    history.record(change, operation, late=change.execution.ended, at=change.backdated(update.began_at))
    if operation.is_signal_wait:
        mailbox.start_wait(change, operation)
    elif update.type == "WAIT" and operation.due_at and operation.due_at <= change.now:  # wait_until a time now past
        timers.fire(change, operation)
        operation.woke = False  # the reply to this checkpoint tells the handler


def _finish(change: Change, operation: Operation, update: Update) -> None:
    operation.error = payloads.bounded_error(update.error)
    if update.type == "STEP":
        operation.attempt += 1
        if (update.options or {}).get("undo"):
            operation.set_options(undo=True)
    if update.action == "RETRY":
        operation.status = "PENDING"
        if update.payload is not None:
            operation.result = update.payload
        operation.set_options(delay=update.seconds)
        timers.set_due(change, operation, change.now + timedelta(seconds=update.seconds))
    else:
        operation.status = {"SUCCEED": "SUCCEEDED", "FAIL": "FAILED", "CANCEL": "CANCELLED"}[update.action]
        operation.result, operation.ended_at, operation.due_at = update.payload, change.now, None
        operation.replay_children = update.replay_children
    history.record(change, operation, late=update.late or change.execution.ended)
    if operation.is_batch:
        batches.note_end(change, operation)
    if update.type == "CONTEXT":
        abandoned = _abandon_under(change, operation)
        if losers := (update.options or {}).get("losers", {}) | abandoned:
            mailbox.after_abandoning(change, losers)


def _abandon_under(change: Change, context: Operation) -> dict[str, str]:
    """Its unfinished descendants keep their status, which replay needs, but nothing waits for them any more.

    Returns the paths of the contexts among them, by id.
    """
    contexts: dict[str, str] = {}
    for operation in change.open(context.id):
        change.edit(operation).abandoned = True
        if operation.type == "CONTEXT":
            contexts |= {operation.id: operation.path} | _abandon_under(change, operation)
    return contexts


def note_awaited(change: Change, awaited: dict[str, int]) -> None:
    """Record where in its sequence each callback's result was first asked for: retry counts it from there."""
    for operation_id, position in awaited.items():
        operation = change.get(operation_id)
        if operation and operation.option("awaited_after") is None:
            noted = change.edit(operation)
            noted.set_options(awaited_after=position)
            # To the handler nothing has changed, so this must not look like an update.
            if noted.status == change.state.operations.get(operation_id, noted).status:
                noted.revision = operation.revision
