"""GetDurableExecutionHistory."""

from functools import cache
from typing import Any

from executions.auth.principal import Principal
from executions.lambda_api import names, reads, routes
from executions.lambda_api.members import Call
from executions.models import Event, Execution
from executions.presenters import visibility
from executions.presenters.hidden_invokes import HiddenInvokes
from executions.queries import paging


def page(call: Call) -> dict[str, Any]:
    execution, with_data, newest_first = names.execution(call), reads.includes_data(call), call.get("ReverseOrder")
    events = Event.objects.filter(execution=execution).order_by("-number" if newest_first else "number")
    purpose = f"history:{execution.id}:{bool(newest_first)}"
    if marker := call.get("Marker"):
        events = events.filter(**{"number__lt" if newest_first else "number__gt": paging.read_cursor(marker, purpose)})
    most, size = reads.page_size(call), paging.size_of(*("payload", "error") if with_data else ())
    sizes = list(events.values_list(size, flat=True)[: most + 1])
    shown = list((events if with_data else events.defer("payload"))[: paging.rows_that_fit(sizes, most)])
    hidden = HiddenInvokes(call.who, execution)
    for event in shown if with_data else ():
        event.error = hidden.concealed(event.error)
    return {
        "Events": [_event(call.who, execution, event, with_data) for event in shown],
        "NextMarker": paging.write_cursor(shown[-1].number, purpose) if 0 < len(shown) < len(sizes) else None,
    }


@cache
def _members(event_type: str) -> frozenset[str]:
    return frozenset(routes.service().shape_for(f"{event_type}Details").members)


def _event(who: Principal, execution: Execution, event: Event, with_data: bool) -> dict[str, Any]:
    of_execution = event.type.startswith("Execution")
    return {
        "EventType": event.type,
        "EventId": event.number,
        "EventTimestamp": event.at,
        "Id": str(execution.id) if of_execution else event.operation_id or None,
        "Name": execution.name if of_execution else event.name or None,
        "ParentId": event.parent_id or None,
        "SubType": event.sub_type or None,
        f"{event.type}Details": _details(who, event, with_data),
    }


def _details(who: Principal, event: Event, with_data: bool) -> dict[str, Any]:
    members = _members(event.type)
    details = {name: value for name, value in visibility.event_details(who, event).items() if name in members}
    data = dict.fromkeys(members & {"Input", "Result"}, event.payload if with_data else None)
    if "Error" in members and event.error is not None:
        data["Error"] = event.error
    if "Reason" in details:
        data["Reason"] = details["Reason"]["Payload"]
    for name, payload in data.items():
        details[name] = {"Payload": payload, "Truncated": False} if with_data else {"Truncated": True}
    return details
