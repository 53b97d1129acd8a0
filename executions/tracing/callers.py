"""Joining the trace of whoever starts an execution."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from executions.tracing import providers
from executions.tracing.ids import SAMPLED, TraceContext

if TYPE_CHECKING:
    from opentelemetry.propagators.textmap import TextMapPropagator

logger = logging.getLogger(__name__)
_request_headers: ContextVar[Mapping[str, str] | None] = ContextVar("durable_request_headers", default=None)


@contextmanager
def request(headers: Mapping[str, str]) -> Iterator[None]:
    """An execution that is started in this block joins the trace that these headers name."""
    reset = _request_headers.set(headers)
    try:
        yield
    finally:
        _request_headers.reset(reset)


def join(span_name: str) -> TraceContext | None:
    """The place of a new span, which is to be exported later. Whether it is sampled is decided now, for good."""
    if (provider := providers.current()) is None:
        return None
    from opentelemetry import trace

    caller = trace.get_current_span().get_span_context()
    if headers := _request_headers.get():
        sent = trace.get_current_span(_propagator().extract(headers)).get_span_context()
        # A project that traces its views has a span for this request, which is nearer than the one in the header.
        if sent.is_valid and sent.trace_id != caller.trace_id:
            caller = sent
    trace_id = caller.trace_id if caller.is_valid else provider.id_generator.generate_trace_id()
    parent = trace.set_span_in_context(trace.NonRecordingSpan(caller))
    sampling = provider.sampler.should_sample(parent, trace_id, span_name, trace.SpanKind.CONSUMER)
    flags = caller.trace_flags & ~SAMPLED | (SAMPLED if sampling.decision.is_sampled() else 0)
    state = sampling.trace_state or caller.trace_state
    return TraceContext(trace_id, caller.span_id, flags, state.to_header())


def _propagator() -> "TextMapPropagator":
    """The one that `OTEL_PROPAGATORS` or the project chose."""
    if stand_in := _stand_in_propagator():
        return stand_in
    from opentelemetry import propagate

    return propagate.get_global_textmap()


@cache
def _stand_in_propagator() -> "TextMapPropagator | None":
    """OpenTelemetry's module cannot be imported if the variable names a propagator that is not installed."""
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    try:
        import_module("opentelemetry.propagate")
    except ValueError as error:
        logger.warning("OTEL_PROPAGATORS cannot be used, so only the traceparent header joins a trace. %s", error)
        return TraceContextTextMapPropagator()
    return None
