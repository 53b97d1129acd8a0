"""GetDurableExecutionHistory."""

from functools import cache
from typing import Any

from django.db.models import Value
from django.db.models.functions import Coalesce, Length

from executions.lambda_api import names, reads, routes
from executions.lambda_api.members import Call
from executions.models import Event, Execution
from executions.queries import large_pages, paging


def page(call: Call) -> dict[str, Any]:
    execution, with_data, newest_first = names.execution(call), reads.includes_data(call), call.get("ReverseOrder")
    events = Event.objects.filter(execution=execution).order_by("-number" if newest_first else "number")
    purpose = f"history:{execution.id}:{bool(newest_first)}"
    if marker := call.get("Marker"):
        events = events.filter(**{"number__lt" if newest_first else "number__gt": paging.read_cursor(marker, purpose)})
    sizes = events.values_list("number", Coalesce(Length("payload"), 0) + Coalesce(Length("error"), 0))
    if not with_data:
        sizes = events.values_list("number", Value(0))
        events = events.defer("payload")
    numbers, more = large_pages.cut(sizes[: reads.page_size(call) + 1], reads.page_size(call))
    return {
        "Events": [_event(execution, event, with_data) for event in events.filter(number__in=numbers)],
        "NextMarker": paging.write_cursor(numbers[-1], purpose) if more else None,
    }


@cache
def _members(event_type: str) -> frozenset[str]:
    return frozenset(routes.service().shape_for(f"{event_type}Details").members)


def _event(execution: Execution, event: Event, with_data: bool) -> dict[str, Any]:
    of_execution = event.type.startswith("Execution")
    return {
        "EventType": event.type,
        "EventId": event.number,
        "EventTimestamp": event.at,
        "Id": str(execution.id) if of_execution else event.operation_id or None,
        "Name": execution.name if of_execution else event.name or None,
        "ParentId": event.parent_id or None,
        "SubType": event.sub_type or None,
        f"{event.type}Details": _details(event, with_data),
    }


def _details(event: Event, with_data: bool) -> dict[str, Any]:
    members = _members(event.type)
    details = {name: value for name, value in (event.details or {}).items() if name in members}
    data = dict.fromkeys(members & {"Input", "Result"}, event.payload if with_data else None)
    if "Error" in members and event.error is not None:
        data["Error"] = event.error
    if "Reason" in details:
        data["Reason"] = details["Reason"]["Payload"]
    for name, payload in data.items():
        details[name] = {"Payload": payload, "Truncated": False} if with_data else {"Truncated": True}
    return details
