"""Making one of our spans the current one while a handler runs, so that the spans of its libraries go under it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING

from executions.models import Execution
from executions.tracing import flushing, ids, providers
from executions.tracing.ids import SAMPLED, TraceContext

if TYPE_CHECKING:
    from opentelemetry.context import Context

_UNTRACED = nullcontext()
_outside_steps: ContextVar["Context | None"] = ContextVar("durable_trace", default=None)


def invocation(execution: Execution) -> AbstractContextManager[None]:
    """Around the whole of an invocation, the writing of its end included."""
    return _invocation(execution) if _is_traced(execution) else _UNTRACED


def step(execution: Execution, step_id: str, attempt: int) -> AbstractContextManager[None]:
    if not _is_traced(execution):
        return _UNTRACED
    span_id = ids.of_attempt(execution.id, execution.invocations, step_id, attempt)
    return _attached(context_under(TraceContext.parse(execution.trace_context or ""), span_id))


def replay_check() -> AbstractContextManager[None]:
    """Without a parent that is not sampled, each span of the replayed code would begin a trace."""
    return _for_handler(context_under(TraceContext(1, 0, flags=0), 1)) if providers.current() else _UNTRACED


def carrier() -> Callable[[], None]:
    """Call the result on a new thread, or in an empty context, that is to run the handler or one of its branches."""
    outside_steps = _outside_steps.get()

    def adopt() -> None:
        if outside_steps is not None:
            from opentelemetry import context

            _outside_steps.set(outside_steps)
            context.attach(outside_steps)

    return adopt


def remote_headers(execution: Execution) -> dict[str, str]:
    """For the request that invokes a remote handler."""
    if not execution.trace_context:
        return {}
    return TraceContext.parse(execution.trace_context).headers(ids.of_invocation(execution.id, execution.invocations))


def context_under(place: TraceContext, span_id: int) -> "Context":
    """An OpenTelemetry context whose current span has this id, and nothing else in it."""
    from opentelemetry import context, trace

    state = trace.TraceState.from_header([place.state])
    span = trace.SpanContext(place.trace_id, span_id, False, trace.TraceFlags(place.flags), state)
    return trace.set_span_in_context(trace.NonRecordingSpan(span), context.Context())


def _is_traced(execution: Execution) -> bool:
    return bool(execution.trace_context and providers.current())


@contextmanager
def _invocation(execution: Execution) -> Iterator[None]:
    from opentelemetry import trace

    provider = providers.current()
    assert provider is not None
    # The handler has been imported by now, and has had its chance to set a provider of its own.
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(provider)
    place = TraceContext.parse(execution.trace_context or "")
    if execution.durable:
        # Code outside steps runs again at every replay, and would repeat its spans. So they are not sampled.
        place = place._replace(flags=place.flags & ~SAMPLED)
    with _for_handler(context_under(place, ids.of_invocation(execution.id, execution.invocations))):
        yield
    flushing.flush(providers.current() or provider)  # the handler may have set its own meanwhile


@contextmanager
def _for_handler(outside_steps: "Context") -> Iterator[None]:
    reset = _outside_steps.set(outside_steps)
    try:
        with _attached(outside_steps):
            yield
    finally:
        _outside_steps.reset(reset)


@contextmanager
def _attached(current: "Context") -> Iterator[None]:
    from opentelemetry import context

    reset = context.attach(current)
    try:
        yield
    finally:
        context.detach(reset)
