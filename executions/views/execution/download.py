"""Payloads as files, and as the parts that their trees ask for."""

import re

from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header

from executions.auth import lookup
from executions.auth.principal import Principal
from executions.errors import Invalid, NotFound
from executions.formats import payloads, values
from executions.presenters.hidden_invokes import HiddenInvokes
from executions.views.base import page, render
from executions.views.execution import payload, payload_tree

_POSITIONS = re.compile(r"([0-9]{1,9}(\.[0-9]{1,9})*)?")
_SEARCH_CHARS = 200


@page()
def of_event(request: HttpRequest, who: Principal, execution_id: str, number: int) -> HttpResponse:
    """The file is exactly as stored. The first event holds the execution's input, and the last one its result.

    An event that has an error in place of a payload gives that.
    """
    execution = lookup.execution(who, execution_id)
    who.require_data()
    event = execution.events.filter(number=number).first()
    if event and event.payload is None and event.error is not None:
        error = HiddenInvokes(who, execution).concealed(event.error)
        return serve(request, payloads.dump(error), f"{execution.name}-event-{number}-error.json")
    if event is None or event.payload is None:
        raise NotFound(f"This execution has no event {number} with a payload.")
    what = {"ExecutionStarted": "input", "ExecutionSucceeded": "result"}.get(event.type, f"event-{number}")
    # The tree shows a step's result without the SDK's type envelopes.
    unwrap = request.GET and event.operation_id
    text = payloads.dump(values.of_event(event.type, event.payload)) if unwrap else event.payload
    return serve(request, text, f"{execution.name}-{what}.json")


@page()
def of_operation(request: HttpRequest, who: Principal, execution_id: str, operation_id: str) -> HttpResponse:
    """As the handler saw it."""
    execution = lookup.execution(who, execution_id)
    who.require_data()
    operation = execution.operations.filter(id=operation_id).first()
    if operation is None or operation.result is None:
        raise NotFound("This execution has no such operation with a result.")
    return serve(request, payloads.dump(operation.result_value), f"{execution.name}-{operation.id[:8]}-result.json")


def serve(request: HttpRequest, text: str, name: str) -> HttpResponse:
    """The JSON text as a file with this name or, if the query asks for one, a part of its tree."""
    query = request.GET
    if "top" in query:
        html = payload_tree.top(values.of_text(text), payload.OPEN_LEVELS)
    elif "find" in query:
        wanted = query.get("find", "").strip()[:_SEARCH_CHARS]
        html = payload_tree.search(values.of_text(text), wanted, _number(query.get("from", "0")))
    elif "at" in query:
        at, start, end = _positions(query.get("at", "")), _number(query.get("from", "0")), _number(query.get("to", "0"))
        html = payload_tree.part(values.of_text(text), at, start, end or None)
    else:
        return _file(text, name)
    return render(request, "executions/execution/payload_part.html", {"html": html})


def _file(text: str, name: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    # A lone surrogate becomes its JSON escape.
    return HttpResponse(text.encode(errors="backslashreplace"), "application/json", headers=headers)


def _positions(text: str) -> payload_tree.Positions:
    if not _POSITIONS.fullmatch(text):
        raise Invalid(f"{text[:80]!r} is not a place in a payload.")
    return tuple(int(position) for position in text.split(".") if position)


def _number(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise Invalid(f"{text[:80]!r} is not a place in a payload.")
    return int(text)
