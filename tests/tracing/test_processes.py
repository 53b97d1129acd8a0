"""The variables alone, with real web, worker and scheduler processes."""

import json
import urllib.request

import pytest

from executions.models import FunctionVersion
from executions.models.telemetry import PendingTelemetry
from tests.support.api import Api
from tests.support.product import ROOT
from tests.support.runs import Run
from tests.support.waiting import eventually
from tests.tracing.test_context import CALLER, HEADERS, TRACE
from tests.tracing.test_spans import SECRET


@pytest.mark.slow
def test_a_request_is_traced_to_its_end_and_each_failure_is_reported_once(launch, collector):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f" {collector.url}/\r",
        "OTEL_SERVICE_NAME": "shop",
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
        "SENTRY_DSN": collector.dsn,
    }
    product = launch("up", "--functions", ROOT / "tests/tracing/handlers.py", environment=variables)
    second_scheduler = launch("scheduler", environment=variables, port=product.port)
    eventually(lambda: FunctionVersion.objects.count() == 3)
    headers = {"Authorization": f"Bearer {Api().credentials.token}", "Content-Type": "application/json", **HEADERS}

    def start(function):
        body = json.dumps({"input": {"card": SECRET}}).encode()
        request = urllib.request.Request(f"{product.url}/api/v1/functions/{function}/executions", body, headers)
        with urllib.request.urlopen(request, timeout=60) as reply:
            return Run(json.load(reply)["id"]).ended()

    order, _ = start("order"), start("killed")
    eventually(lambda: not PendingTelemetry.objects.exists())
    eventually(lambda: {"order", "killed", "POST /seats", "POST /parcels"} <= {span.name for span in collector.spans})
    assert (product.stop(), second_scheduler.stop()) == (0, 0)

    lines = collector.tree(CALLER)
    assert lines.count("  order invocation") == order.row.invocations
    assert [line for line in lines if line != "  order invocation"] == [
        *["order ! ValueError", "    reserve", "      POST /seats", "  nap"],
        *["  send", "    ship", "      ship invocation", "        label", "          POST /parcels"],
        *["    charge ! ValueError", "killed ! ExitError", "  killed invocation ! ExitError"],
    ]
    assert {(span.trace, span.service) for span in collector.spans} == {(TRACE, "shop")}
    events = sorted(collector.events, key=lambda event: event["timestamp"])
    assert [event["exception"]["values"][-1]["type"] for event in events] == ["ValueError", "Runtime.ExitError"]
    assert events[0]["tags"]["durable.trace_id"] == TRACE
    assert events[0]["contexts"]["durable_execution"]["url"] == f"{product.url}/executions/{order.id}/"
    assert SECRET.encode() not in collector.raw
