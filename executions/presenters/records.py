"""Executions and their parts as plain records, for the admin API and the command line.

For a caller who may not see data, each payload and error in them is null.
"""

from typing import Any

from executions.auth.principal import Principal
from executions.engine import store
from executions.errors import ErrorObject
from executions.formats import values
from executions.formats.exact_json import Json
from executions.models import Event, Execution, Operation
from executions.presenters import explain, visibility
from executions.presenters.hidden_invokes import HiddenInvokes
from executions.queries import items, key_queues
from executions.tracing import ids

Record = dict[str, Any]
ERROR_PARTS = {"type": "ErrorType", "message": "ErrorMessage", "data": "ErrorData", "stack_trace": "StackTrace"}


def _columns(row: object, *names: str) -> Record:
    return {name: getattr(row, name) for name in names}


def error(found: ErrorObject | None) -> Record | None:
    return None if found is None else {ours: found.get(lambdas) for ours, lambdas in ERROR_PARTS.items()}


def summary(row: Execution, sees_data: bool) -> Record:
    """What its own row holds, so a list needs no other table."""
    return _columns(row, "id", "arn", "name", "function", "version", "status", "started_at", "ended_at") | {
        "deadline": None if row.deadline_paused else row.deadline,
        "priority": row.priority,
        "start_at": row.start_at,
        "concurrency_key": (sees_data and row.concurrency_key) or None,
        "parent": row.parent_id,
        "retries": row.retries,
        "waiting_for": row.waiting_for or None,
        "waiting_since": row.waiting_since,
        "step": row.current_name or None,
        "error_type": (sees_data and row.error_type) or None,
        "handled": row.handled_at is not None,
        "undoing": row.undoing,
        "failed_undos": row.failed_undos,
        "on_hold": row.on_hold,
        "failed_items": row.failed_items,
        "unfinished_items": row.unfinished_items,
        "will_time_out": row.outlasts_deadline,
        "purge_at": row.purge_at,
        "progress": Json.of(values.of_text(row.progress)) if sees_data else None,
        "continued_from": row.continued_from,
        "continued_as": row.continued_as,
        "trace_id": ids.trace_id(row.trace_context),
    }


def execution(row: Execution, who: Principal, *, gone: bool = False) -> Record:
    """With `gone`, the row is the stand-in for one that has passed retention: see `engine.starting.start.Started`."""
    sees_data = who.sees_data
    record = summary(row, sees_data) | _columns(row, "timeout", "execution_timeout", "retention_days")
    record |= {"input": None, "result": None, "error": None, "search": {}, "redacted": not sees_data, "gone": gone}
    if gone:
        return record | {"state": "gone", "explanation": "This event was handled before, and its result is gone."}
    why = explain.explain(row, who)
    record |= {"state": why.state, "explanation": why.text, "ahead": key_queues.ahead_of(row)}
    if sees_data:
        record["input"] = input_of(row)
        for field, value in sorted(row.search_fields.values_list("field", "value")):
            record["search"].setdefault(field, []).append(value)
    if sees_data and row.ended:
        outcome = store.outcome(row)
        shown = HiddenInvokes(who, row).concealed(outcome.error)
        record |= {"result": Json.of(values.of_text(outcome.payload)), "error": error(shown)}
    return record


def input_of(row: Execution) -> Json:
    return Json.of(values.of_text(store.first_event(row).payload))


def operation_outline(row: Operation) -> Record:
    return _columns(row, "id", "label", "type", "status") | {
        "parent": row.parent_id or None,
        "name": row.name or None,
        "index": items.index_of(row),
        "size": row.option("size"),
    }


def operation(row: Operation, who: Principal, hidden: HiddenInvokes) -> Record:
    visibility.conceal_invokes(who, [row])
    sees_data = who.sees_data
    record = _columns(row, "started_at", "ended_at", "due_at", "attempt", "at_most_once", "abandoned")
    return (
        record
        | operation_outline(row)
        | {
            "sub_type": row.sub_type or None,
            "source": row.option("source"),
            "callback": row.callback_id or None,
            "child": row.child_id,
            "result": Json.of(row.result_value) if sees_data else None,
            "error": error(hidden.concealed(row.error)) if sees_data else None,
        }
    )


def event(row: Event, who: Principal, hidden: HiddenInvokes) -> Record:
    sees_data = who.sees_data
    return _columns(row, "number", "type", "at") | {
        "operation": row.operation_id or None,
        "parent": row.parent_id or None,
        "name": row.name or None,
        "sub_type": row.sub_type or None,
        "payload": Json.of(values.of_event(row.type, row.payload)) if sees_data else None,
        "error": error(hidden.concealed(row.error)) if sees_data else None,
        "details": Json.of((visibility.event_details(who, row) or None) if sees_data else None),
    }
