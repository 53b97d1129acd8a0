"""The executions list, its count and its export."""

from collections.abc import Iterator

from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header

from executions.auth import lookup
from executions.auth.principal import Principal
from executions.engine import clock
from executions.errors import Invalid
from executions.models import Status
from executions.models.execution import ExecutionQuerySet
from executions.presenters import list_export
from executions.queries import functions, overview, paging
from executions.queries.search import Filters
from executions.views import current_activity
from executions.views.base import page, render

PAGE_SIZE = 50
_SHORTCUTS = {
    "All": {},
    "Running now": {"waiting_for": "nothing"},
    "Waiting": {"waiting_for": "anything"},
    "Failing": {"failing": "yes"},
    "Overdue": {"overdue": "yes"},
}
_WAITS = {
    "callback": "A callback",
    "timer": "A timer",
    "retry": "A step's retry",
    "invoke": "Another execution",
    "anything": "Anything",
    "nothing": "Nothing",
}
_RANGES = {"15m": "Last 15 minutes", "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days"}
# Filters that links set and the form has no field for.
_CHIPS = {
    "step": "Step",
    "error_type": "Error",
    "failing": "Failing",
    "handled": "Handled",
    "overdue": "Overdue",
    "on_hold": "On hold",
    "parent": "Started by",
}
_FORMATS = {"csv": (list_export.as_csv, "text/csv; charset=utf-8"), "json": (list_export.as_json, "application/json")}


def matching(request: HttpRequest, who: Principal) -> ExecutionQuerySet:
    return Filters.parse(request.GET).apply(lookup.executions(who), sees_data=who.sees_data)


@page()
def executions(request: HttpRequest, who: Principal) -> HttpResponse:
    filters, now = Filters.parse(request.GET), clock.now()
    rows = filters.apply(lookup.executions(who), sees_data=who.sees_data)
    found = paging.page(rows, "-id", request.GET.get("cursor"), PAGE_SIZE)
    query, catalog = filters.as_query(), functions.catalog(who.functions)
    versions = [row for name, known in catalog.items() if filters.function in ("", name) for row in known]
    choices = {
        "function": ("Function", {name: name for name in catalog}),
        "version": ("Version", {row.version: row.version for row in sorted(versions, key=lambda row: -row.rank)}),
        "status": ("Status", {status.value: status.label.capitalize() for status in Status}),
        "waiting_for": ("Waits for", _WAITS),
    }
    context = {
        "filters": filters,
        "rows": [(execution, current_activity.of(execution, now)) for execution in found.items],
        "next": found.next,
        "previous": found.previous,
        "is_filtered": bool(query),
        "shortcuts": [(label, wanted, wanted == query) for label, wanted in _SHORTCUTS.items()],
        "selects": _selects(choices, query),
        "chips": [(name, label, query[name]) for name, label in _CHIPS.items() if name in query],
        "ranges": _RANGES,
        "range": None if filters.until else _RANGES.get(request.GET.get("since", "")),
        "search_fields": sorted({field for row in versions for field in row.search}) if who.sees_data else [],
    }
    return render(request, "executions/list/list.html", context)


def _selects(choices: dict[str, tuple[str, dict[str, str]]], query: dict[str, str]) -> Iterator[dict[str, object]]:
    for name, (label, options) in choices.items():
        value = query.get(name, "")
        # A value from a link, such as two statuses, must survive the next use of the form.
        spelled = ", ".join(options.get(part, part) for part in value.split(","))
        yield {"name": name, "label": label, "value": value, "options": options | ({value: spelled} if value else {})}


@page()
def count(request: HttpRequest, who: Principal) -> HttpResponse:
    """Fetched after the list, which need not wait for it."""
    return render(request, "executions/list/count.html", {"count": overview.capped_count(matching(request, who))})


@page()
def export(request: HttpRequest, who: Principal) -> HttpResponseBase:
    extension = request.GET.get("format", "csv").strip().lower()
    if extension not in _FORMATS:
        raise Invalid(f"The format must be csv or json, not {extension[:40]!r}.")
    write, content_type = _FORMATS[extension]
    response = StreamingHttpResponse(write(matching(request, who), sees_data=who.sees_data), content_type)
    name = f"executions-{clock.now():%Y%m%d-%H%M%S}.{extension}"
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    return response
