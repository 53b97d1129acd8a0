"""Joining the trace of whoever starts an execution."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from executions.tracing import providers
from executions.tracing.ids import SAMPLED, TraceContext

_request_headers: ContextVar[Mapping[str, str] | None] = ContextVar("durable_request_headers", default=None)


@contextmanager
def request(headers: Mapping[str, str]) -> Iterator[None]:
    """An execution that is started in this block joins the trace that these headers name."""
    reset = _request_headers.set(headers)
    try:
        yield
    finally:
        _request_headers.reset(reset)


def outgoing_headers() -> dict[str, str]:
    """For a request to Durable Admin, from a program that may be tracing. Its baggage is none of our business."""
    headers: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(headers)
    return headers


def join(span_name: str) -> TraceContext | None:
    """The place of a new span, which is to be exported later. Whether it is sampled is decided now, for good."""
    if (provider := providers.current()) is None:
        return None
    from opentelemetry import propagate, trace

    caller = trace.get_current_span().get_span_context()
    if headers := _request_headers.get():
        sent = trace.get_current_span(propagate.extract(headers)).get_span_context()
        # A project that traces its views has a span for this request, which is nearer than the one in the header.
        if sent.is_valid and sent.trace_id != caller.trace_id:
            caller = sent
    trace_id = caller.trace_id if caller.is_valid else provider.id_generator.generate_trace_id()
    parent = trace.set_span_in_context(trace.NonRecordingSpan(caller))
    sampling = provider.sampler.should_sample(parent, trace_id, span_name, trace.SpanKind.CONSUMER)
    flags = caller.trace_flags & ~SAMPLED | (SAMPLED if sampling.decision.is_sampled() else 0)
    state = sampling.trace_state or caller.trace_state
    return TraceContext(trace_id, caller.span_id, flags, state.to_header())
