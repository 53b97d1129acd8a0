"""Handing a span that is already over to a tracer provider, whose processors, resource and exporters then apply."""

import copy
from datetime import UTC, datetime, timedelta

from opentelemetry.sdk.trace import Tracer, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import SpanKind, StatusCode

from executions.tracing import scopes
from executions.tracing.history import Span
from executions.tracing.ids import TraceContext

_EPOCH = datetime.fromtimestamp(0, UTC)


class _GivenIds(IdGenerator):
    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class Recorder:
    def __init__(self, provider: TracerProvider) -> None:
        self._ids = _GivenIds()
        # A copy, so that the provider's other spans keep their own ids and sampler.
        self._tracer = copy.copy(provider.get_tracer("durable_admin"))
        if isinstance(self._tracer, Tracer):  # a provider that is disabled gives one that does nothing
            self._tracer.id_generator, self._tracer.sampler = self._ids, ALWAYS_ON  # it was sampled at its start

    def record(self, place: TraceContext, span: Span) -> None:
        self._ids.trace_id, self._ids.span_id = place.trace_id, span.id
        recorded = self._tracer.start_span(
            _encodable(span.name),
            scopes.context_under(place, span.parent_id),
            SpanKind.CONSUMER if span.is_execution else SpanKind.INTERNAL,
            {name: _encodable(value) if isinstance(value, str) else value for name, value in span.attributes.items()},
            start_time=_nanoseconds(min(span.start, span.end)),
        )
        if span.error_type:
            recorded.set_attribute("error.type", _encodable(span.error_type))
            recorded.set_status(StatusCode.ERROR, _encodable(span.error_type))
        recorded.end(_nanoseconds(span.end))


def _encodable(text: str) -> str:
    """One lone surrogate in a step's name would cost the whole batch."""
    return text.encode(errors="backslashreplace").decode()


def _nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000
