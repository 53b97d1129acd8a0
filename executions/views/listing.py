"""The executions list, its count and its export."""

from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header

from executions.auth import lookup
from executions.auth.principal import Principal
from executions.database import clock
from executions.errors import Invalid
from executions.formats import times
from executions.models import Execution, FunctionVersion, encryption
from executions.models.execution import ExecutionQuerySet
from executions.presenters import list_export
from executions.queries import functions, overview, paging, places, search_columns
from executions.queries.matching import near_matches
from executions.queries.search import NONE, Filters
from executions.views import current_activity, list_filters
from executions.views.base import is_htmx, page, render

PAGE_SIZE = 50
_DEFAULT_COLUMNS = 3
_FORMATS = {"csv": (list_export.as_csv, "text/csv; charset=utf-8"), "json": (list_export.as_json, "application/json")}


def matching(request: HttpRequest, who: Principal) -> ExecutionQuerySet:
    """What the filters in the address match. A form that says when it was drawn leaves out what has started since."""
    rows = Filters.parse(request.GET).apply(lookup.executions(who), sees_data=who.sees_data)
    if shown_at := request.POST.get("shown_at"):
        return rows.filter(id__lt=Execution.first_id_at(times.parse(shown_at, "shown_at", clock.now())))
    return rows


@page()
def executions(request: HttpRequest, who: Principal) -> HttpResponse:
    catalog, now = functions.catalog(who.functions), clock.now()
    try:
        filters = Filters.parse(request.GET)
    except Invalid as refusal:
        if is_htmx(request):
            raise
        form = list_filters.context(request.GET, None, catalog)
        return render(request, "executions/list/list.html", form | {"message": str(refusal)}, status=400)

    rows = filters.apply(lookup.executions(who), sees_data=who.sees_data)
    found = paging.page(rows, "-id", request.GET.get("cursor"), PAGE_SIZE)
    fields = _search_fields(who, filters, catalog)
    columns = _columns(request, filters, fields)
    values = search_columns.values(found.items, columns)
    place = filters.at and places.label_of(rows, filters.at)
    context: dict[str, Any] = {
        "filters": filters,
        "rows": [(row, current_activity.of(row, now), values[row.id].items()) for row in found.items],
        "next": found.next,
        "previous": found.previous,
        "near_matches": near_matches(lookup.executions(who), filters.q, sees_data=who.sees_data),
        "search_fields": fields,
        "encrypted": bool(encryption.keys()),
        "columns": columns,
        "column_choices": [(field, field in columns, sorted({*columns} ^ {field}) or NONE) for field in fields],
    }
    context |= list_filters.context(request.GET, filters, catalog, place)
    return render(request, "executions/list/list.html", context)


def _search_fields(who: Principal, filters: Filters, catalog: Mapping[str, list[FunctionVersion]]) -> list[str]:
    """Those that the listed functions declare, in the order of their code."""
    listed = [name for name in catalog if who.sees_data and filters.function.lower() in ("", name.lower())]
    return list(dict.fromkeys(field for name in listed for version in catalog[name] for field in version.search))


def _columns(request: HttpRequest, filters: Filters, fields: list[str]) -> list[str]:
    if "columns" in request.GET:
        return [field for field in fields if field in request.GET.getlist("columns")]
    return fields[:_DEFAULT_COLUMNS] if filters.function else []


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
    filters = Filters.parse(request.GET)
    columns = _columns(request, filters, _search_fields(who, filters, functions.catalog(who.functions)))
    response = StreamingHttpResponse(write(matching(request, who), columns, sees_data=who.sees_data), content_type)
    name = f"executions-{clock.now():%Y%m%d-%H%M%S}.{extension}"
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    return response
