from datetime import UTC, datetime

import pytest
from opentelemetry import trace
from opentelemetry.util._once import Once

from executions.notifications import sentry_client
from executions.scheduler import telemetry
from executions.tracing import callers, providers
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
    monkeypatch.setattr(telemetry, "_reports_resume_at", datetime.min.replace(tzinfo=UTC))
    forget_the_variables()
    yield
    if trace._TRACER_PROVIDER:
        trace._TRACER_PROVIDER.shutdown()
    forget_the_variables()


def forget_the_variables():
    for read_once in (providers.from_environment, providers._usable_exporters, callers._stand_in_propagator):
        read_once.cache_clear()
    sentry_client.from_environment.cache_clear()
    sentry_client._dsn.cache_clear()


@pytest.fixture
def otlp(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    return collector
