"""The address of a trace in the viewer that `DURABLE_TRACE_URL` names."""

from django.core.exceptions import ImproperlyConfigured

from executions import conf
from executions.tracing import providers
from executions.tracing.ids import TraceContext

_PLACEHOLDERS = ("{trace_id}", "%7Btrace_id%7D", "%7btrace_id%7d")  # a browser's address bar may encode the braces


def pattern() -> str:
    typed = conf.text("DURABLE_TRACE_URL").strip()
    if typed and not (providers.is_http_url(typed) and any(mark in typed for mark in _PLACEHOLDERS)):
        raise ImproperlyConfigured(
            "DURABLE_TRACE_URL must be a URL with {trace_id} in it, such as https://jaeger.example.com/trace/{trace_id}"
        )
    return typed


def to_trace(place: TraceContext) -> str:
    """Empty if there is no viewer, or nothing was recorded for it to show."""
    url = pattern() if place.sampled else ""
    # Not str.format: Grafana's addresses hold JSON, with braces of its own.
    for mark in _PLACEHOLDERS:
        url = url.replace(mark, f"{place.trace_id:032x}")
    return url
