from typing import Any

from django import template

from executions.errors import ErrorObject
from executions.formats import error_names

_TEXT_CHARS, _TRACE_LINES, _LINE_CHARS = 5000, 200, 2000

register = template.Library()
register.filter("error_name", error_names.short)


@register.simple_tag
def abridged(error: ErrorObject) -> dict[str, Any]:
    """As much of an error as comes with every refresh of a page. The history has all of it."""
    message, data, trace = error.get("ErrorMessage") or "", error.get("ErrorData") or "", error.get("StackTrace") or []
    shown = {
        "message": message[:_TEXT_CHARS],
        "data": data[:_TEXT_CHARS],
        "trace": [line[:_LINE_CHARS] for line in trace[-_TRACE_LINES:]],
    }
    return shown | {"is_cut": list(shown.values()) != [message, data, trace]}
