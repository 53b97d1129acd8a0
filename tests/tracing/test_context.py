"""How an execution gets its trace and its sampling decision, and where its trace id shows."""

import re
import sys
from uuid import UUID

import pytest
from django.core.exceptions import ImproperlyConfigured
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import durable_admin
from durable_admin.client import Client
from executions.models import Execution
from executions.models.telemetry import PendingTelemetry
from executions.scheduler.telemetry import export_spans, report_failures
from executions.server import options
from executions.tracing import callers, flushing, providers
from executions.worker import remote_call
from tests.support.api import Api
from tests.support.browser import signed_in, site  # noqa: F401
from tests.support.lambda_api import deliver, lambda_client
from tests.support.runs import Run
from tests.support.waiting import eventually
from tests.tracing.test_spans import exported, library

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
HEADERS = {"traceparent": f"00-{TRACE}-{CALLER}-01", "tracestate": "shop=a-b"}
WHOLE = ["fetch", "  fetch invocation", "    get", "      GET"]


@pytest.fixture
def fetch(engine):
    engine.function(lambda event, context: context.step(lambda: library("GET"), name="get"), name="fetch")


def by_admin_api(headers, function="fetch"):
    return Api().client.post(f"/api/v1/functions/{function}/executions", {}, "application/json", headers=headers)


def by_lambda_api(headers):
    environ = {f"HTTP_{name.upper()}": value for name, value in headers.items()}
    client = lambda_client(send=lambda request: deliver(request, **environ))
    client.invoke(FunctionName="fetch:$LATEST", InvocationType="Event")


def by_page(headers):
    signed_in().post("/executions/start/", {"function": "fetch", "input": "{}"}, headers=headers)


@pytest.mark.parametrize("start", [by_admin_api, by_lambda_api, by_page])
def test_an_execution_joins_its_callers_trace(engine, fetch, otlp, start):
    start(HEADERS)
    engine.settle()
    assert exported(otlp, CALLER) == WHOLE
    assert {(span.trace, span.state) for span in otlp.spans} == {(TRACE, "shop=a-b")}


def test_a_broken_header_begins_a_new_trace(engine, fetch, otlp):
    by_admin_api({"traceparent": f"00-{'0' * 32}-nonsense", "tracestate": "=,="})
    engine.settle()
    assert exported(otlp) == WHOLE


def test_a_projects_own_provider_gets_the_spans_under_the_span_that_called_start(engine, fetch, otlp):
    own, kept = TracerProvider(resource=Resource({"service.name": "shop"})), InMemorySpanExporter()
    own.add_span_processor(SimpleSpanProcessor(kept))
    trace.set_tracer_provider(own)
    with own.get_tracer("shop").start_as_current_span("checkout"):
        durable_admin.start("fetch")
    engine.settle()
    export_spans()
    library("later")
    spans = {span.name: span for span in kept.get_finished_spans()}
    names = ["checkout", "fetch", "fetch invocation", "get", "GET"]
    assert [spans[name].parent.span_id for name in names[1:]] == [spans[name].context.span_id for name in names[:-1]]
    assert spans["later"].context.trace_id != spans["fetch"].context.trace_id
    assert {span.resource.attributes["service.name"] for span in spans.values()} == {"shop"}
    assert not otlp.received


def test_the_python_client_sends_its_trace(engine, fetch, otlp, site):  # noqa: F811
    with providers.current().get_tracer("shop").start_as_current_span("checkout"):
        Client(site, Api().credentials.token).start("fetch")
    engine.settle()
    assert exported(otlp) == ["checkout", *(f"  {line}" for line in WHOLE)]


@pytest.mark.parametrize(
    ("flags", "sampler", "sampled"),
    [("00", "parentbased_always_on", False), ("01", "parentbased_always_off", True), ("00", "always_on", True)],
)
def test_the_decision_to_sample_holds_for_steps_and_children(engine, fetch, otlp, monkeypatch, flags, sampler, sampled):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    engine.function(lambda event, context: context.invoke("fetch", library("outside steps")), name="outer")
    by_admin_api({"traceparent": f"00-{TRACE}-{CALLER}-{flags}"}, "outer")
    engine.settle()
    assert PendingTelemetry.objects.exists() == sampled
    export_spans()
    assert len(otlp.spans) == 8 * sampled
    assert [item["trace_id"] for item in Api("viewer").all("/executions")] == [TRACE] * 2


def test_a_remote_handler_is_given_its_invocations_span(engine, fetch, otlp):
    by_admin_api(HEADERS)
    claimed = engine.claim()
    headers, _ = remote_call._request(claimed)
    engine.invoke(claimed)
    export_spans()
    (invocation,) = [span for span in otlp.spans if span.name == "fetch invocation"]
    assert (headers["traceparent"], headers["tracestate"]) == (f"00-{TRACE}-{invocation.id}-01", "shop=a-b")


def test_the_page_links_to_the_trace(engine, fetch, otlp, settings):
    page = f"/executions/{UUID(by_admin_api(HEADERS).json()['id'])}/"
    user = signed_in()
    assert f"<code>{TRACE}</code>" in user.get(page, follow=True).text
    settings.DURABLE_TRACE_URL = ' https://grafana.example.com/explore?left={"query":"{trace_id}"} '
    assert f"explore?left={{&quot;query&quot;:&quot;{TRACE}&quot;}}" in user.get(page, follow=True).text


@pytest.mark.parametrize("off", [{"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, {"OTEL_SDK_DISABLED": "True"}])
def test_with_tracing_off_nothing_is_stored(engine, fetch, otlp, monkeypatch, off):
    for name, value in off.items():
        monkeypatch.setenv(name, value)
    assert by_admin_api(HEADERS).json()["trace_id"] is None
    engine.settle()
    assert Execution.objects.get().status == "SUCCEEDED"
    assert not PendingTelemetry.objects.exists()


def test_a_programs_start_does_not_fail_for_want_of_an_exporter(engine, fetch, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "pigeon")
    assert engine.complete("fetch").status == "SUCCEEDED"
    assert caplog.text.count("'pigeon' is not installed") == 1


def test_a_steps_spans_are_sent_before_its_sandbox_is_free(engine, fetch, otlp, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
    monkeypatch.setattr(flushing, "WAIT_SECONDS", 60)
    monkeypatch.setattr(flushing, "flush", flushing.Flusher().flush)
    engine.complete("fetch")
    assert [span.name for span in otlp.spans] == ["GET"]


def test_a_collector_that_hangs_is_waited_for_only_once(engine, fetch, otlp, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
    monkeypatch.setattr(flushing, "flush", flushing.Flusher().flush)
    monkeypatch.setattr(flushing, "_DISTRUST_SECONDS", 6000)
    monkeypatch.setattr(flushing, "WAIT_SECONDS", 0.01)
    otlp.answering.clear()
    runs = [engine.complete("fetch")]
    monkeypatch.setattr(flushing, "WAIT_SECONDS", 6000)
    runs += [engine.complete("fetch") for _ in range(2)]
    assert [Run(run.id).status for run in runs] == ["SUCCEEDED"] * 3
    assert not otlp.received
    otlp.answering.set()
    eventually(lambda: len(otlp.spans) == 3)


@pytest.mark.parametrize(
    ("variables", "absent", "message"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}, "opentelemetry.sdk", r"install 'durable-admin\[otel]'"),
        ({"SENTRY_DSN": "http://made-up@127.0.0.1:1/1"}, "sentry_sdk", r"install 'durable-admin\[sentry]'"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "127.0.0.1:4318"}, None, "ENDPOINT must be a URL"),
        ({"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_PROTOCOL": "json"}, None, "http/protobuf or grpc"),
        ({"OTEL_TRACES_EXPORTER": "pigeon"}, None, "'pigeon' is not installed"),
        ({"SENTRY_DSN": "made-up"}, None, "SENTRY_DSN must be like"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_BSP_MAX_QUEUE_SIZE": "9"}, None, "max_queue_size"),
    ],
)
def test_a_clusters_variable_that_cannot_work_stops_nothing(engine, monkeypatch, caplog, variables, absent, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if absent:
        monkeypatch.delitem(sys.modules, "opentelemetry.sdk.trace")
        monkeypatch.setitem(sys.modules, absent, None)
    engine.function(lambda event, context: "done", name="works")
    options.check()
    assert engine.complete("works").status == "SUCCEEDED"
    assert (export_spans(), report_failures()) == (False, False)
    assert len(re.findall(message, caplog.text)) == 1


def test_a_propagator_that_is_not_installed_leaves_traceparent_working(engine, otlp, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_PROPAGATORS", "tracecontext,pigeon")
    monkeypatch.delitem(sys.modules, "opentelemetry.propagate", raising=False)
    engine.function(lambda event, context: "done", name="works")
    with callers.request(HEADERS):
        assert engine.complete("works").row.trace_context.startswith(f"{TRACE}-{CALLER}")
    assert "OTEL_PROPAGATORS cannot be used" in caplog.text


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"DURABLE_TRACE_URL": "https://jaeger.example.com/trace/"}, "with {trace_id} in it"),
        ({"DURABLE_TRACE_URL": "javascript:alert('{trace_id}')"}, "must be a URL"),
        ({"DURABLE_SENTRY_ERROR_TEXT": "maybe"}, "true or false"),
    ],
)
def test_a_mistake_in_our_own_variable_stops_the_start_and_says_why(monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ImproperlyConfigured, match=message):
        options.check()
