"""The execution page's tabs."""

import json
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from executions.auth import audit_trail, lookup
from executions.auth.principal import Principal
from executions.database import clock
from executions.models import Execution, Status
from executions.presenters import visibility
from executions.presenters.hidden_invokes import HiddenInvokes
from executions.queries import matching, paging
from executions.queries.timeline import lineage
from executions.views.base import page, render
from executions.views.execution import audit_details, header, panel, payload, waterfall
from executions.views.execution.address import Address

_RAW_CHARS = 8000
_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")


def show(request: HttpRequest, who: Principal, execution: Execution, tab: str, **context: Any) -> HttpResponse:
    shown = header.context(who, execution) | {"tab": tab} | context
    return render(request, f"executions/execution/{tab}.html", shown)


@page()
def timeline(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    execution, address = lookup.execution(who, execution_id), Address.read(request.GET)
    cause = execution.current_id if execution.status == Status.FAILED else ""
    selected = lineage(execution, cause if address.selected is None else address.selected)
    visibility.conceal_invokes(who, selected)
    hidden = HiddenInvokes(who, execution)
    if selected:
        selected[-1].error = hidden.concealed(selected[-1].error)
    context = {
        "waterfall": waterfall.draw(who, execution, address, selected, clock.now()),
        "panel": panel.context(who, execution, selected) if selected else None,
        "chosen": bool(address.selected),
        "selected_id": selected[-1].id if selected else "",
        "unknown_selection": bool(address.selected and not selected),
        "without_selection": address.selecting(""),
    }
    return show(request, who, execution, "timeline", **context, **_data(execution, hidden) if who.sees_data else {})


def _data(execution: Execution, hidden: HiddenInvokes) -> dict[str, Any]:
    fields = sorted(execution.search_fields.values_list("field", "value"))[:20]
    found: dict[str, Any] = {"search_fields": [(field, value, f"{field}={value}") for field, value in fields]}
    ends = execution.events.filter(number__in=[1, execution.last_event] if execution.ended else [1])
    for event in payload.beginnings(ends):
        if event.beginning is not None:
            url = reverse("durable:event_payload", args=[execution.id, event.number])
            found["input" if event.number == 1 else "result"] = payload.of_beginning(event.beginning, url)
        elif event.error is not None:
            found["error"] = hidden.concealed(event.error)
    return found


def paged(request: HttpRequest, rows: QuerySet[Any], column: str) -> paging.Page[Any]:
    newest = request.GET.get("order") == "newest"
    return paging.page(rows, f"-{column}" if newest else column, request.GET.get("cursor"))


def _narrowed(request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
    return rows.filter(operation_id=request.GET["op"]) if request.GET.get("op") else rows


@page()
def history(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    execution = lookup.execution(who, execution_id)
    events = paged(request, payload.beginnings(_narrowed(request, execution.events.all()), 0), "number")
    hidden = HiddenInvokes(who, execution)
    for event in events.items if who.sees_data else ():
        parts = {"Id": event.operation_id, "ParentId": event.parent_id, "SubType": event.sub_type}
        error = hidden.concealed(event.error)
        # A long error is read in its tree, which it would otherwise push off the screen.
        parts |= visibility.event_details(who, event) | {"Error": len(str(error)) < _RAW_CHARS / 4 and error}
        raw = json.dumps({name: part for name, part in parts.items() if part}, indent=2, ensure_ascii=False)
        event.raw = raw[:_RAW_CHARS] if any(parts.values()) else ""
        if event.beginning is not None or event.error is not None:
            event.tree = payload.unloaded(reverse("durable:event_payload", args=[execution.id, event.number]))
    return show(request, who, execution, "history", listed=events)


@page()
def logs(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    execution = lookup.execution(who, execution_id)
    who.require_data()
    lines, level = _narrowed(request, execution.logs.all()), request.GET.get("level", "").strip().upper()
    if level in _LEVELS:
        lines = lines.filter(level__in=_LEVELS[_LEVELS.index(level) :])
    if text := request.GET.get("q", "").strip():
        lines = matching.log_lines(lines, text[:200])
    listed = paged(request, lines, "id")
    speakers = execution.operations.filter(id__in={line.operation_id for line in listed.items}).defer("result", "error")
    visibility.conceal_invokes(who, speakers)
    labels = {operation.id: operation.label for operation in speakers}
    for line in listed.items:
        line.label = labels.get(line.operation_id)
    return show(request, who, execution, "logs", listed=listed, levels=_LEVELS[1:], level=level)


@page()
def children(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    execution = lookup.execution(who, execution_id)
    listed = paged(request, lookup.executions(who).filter(parent=execution), "id")
    return show(request, who, execution, "children", listed=listed)


@page()
def audit(request: HttpRequest, who: Principal, execution_id: str) -> HttpResponse:
    execution = lookup.execution(who, execution_id)
    listed = paged(request, audit_trail.entries(who, execution_id=execution.id), "id")
    for entry, details in zip(listed.items, audit_details.of_entries(who, listed.items), strict=True):
        entry.why, entry.shown_details = audit_trail.reason(who, entry), details
    return show(request, who, execution, "audit", listed=listed)
