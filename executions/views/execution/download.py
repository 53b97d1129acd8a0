"""Payloads as files."""

from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header

from executions.auth import lookup
from executions.auth.principal import Principal
from executions.errors import NotFound
from executions.formats import payloads
from executions.views.base import page


@page()
def of_event(request: HttpRequest, who: Principal, execution_id: str, number: int) -> HttpResponse:
    """Exactly as stored. The first event's is the execution's input, and the last one's its result."""
    execution = lookup.execution(who, execution_id)
    who.require_data()
    event = execution.events.filter(number=number).first()
    if event is None or event.payload is None:
        raise NotFound(f"This execution has no event {number} with a payload.")
    what = {"ExecutionStarted": "input", "ExecutionSucceeded": "result"}.get(event.type, f"event-{number}")
    return file(event.payload, f"{execution.name}-{what}.json")


@page()
def of_operation(request: HttpRequest, who: Principal, execution_id: str, operation_id: str) -> HttpResponse:
    """As the handler saw it."""
    execution = lookup.execution(who, execution_id)
    who.require_data()
    operation = execution.operations.filter(id=operation_id).first()
    if operation is None or operation.result is None:
        raise NotFound("This execution has no such operation with a result.")
    return file(payloads.dump(operation.result_value), f"{execution.name}-{operation.id[:8]}-result.json")


def file(text: str, name: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    # A lone surrogate becomes its JSON escape.
    return HttpResponse(text.encode(errors="backslashreplace"), "application/json", headers=headers)
