import pytest
from opentelemetry import trace
from opentelemetry.util._once import Once

from executions.notifications import sentry_client
from executions.tracing import providers
from tests.support.collectors import Collector


@pytest.fixture
def collector():
    with Collector() as server:
        yield server


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    """A process sets its tracer provider once, and each test needs its own."""
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER_SET_ONCE", Once())
    providers.from_environment.cache_clear()
    sentry_client.from_environment.cache_clear()
    yield
    if trace._TRACER_PROVIDER:
        trace._TRACER_PROVIDER.shutdown()
    providers.from_environment.cache_clear()
    sentry_client.from_environment.cache_clear()


@pytest.fixture
def otlp(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    return collector
