"""Remote handlers, on the official Python SDK behind a small HTTP server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import Duration, MapConfig
from django.db import connections

from durable_admin import register_remote
from executions import limits
from executions.functions import registry
from executions.functions.registry import FunctionError
from executions.queries import paging
from executions.services import actions
from tests.support.lambda_api import deliver, lambda_client
from tests.support.product import free_port
from tests.support.runs import ADMIN, Run


class Host(HTTPServer):
    """`answer(event)` gives (status, headers, body), or None to drop the connection."""

    def __init__(self, answer, port):
        self.answer, self.requests = answer, []
        super().__init__(("127.0.0.1", port), Request)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Request(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(self)
        if answer := self.server.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))):
            status, headers, body = answer
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode() if isinstance(body, str) else json.dumps(body).encode())


@pytest.fixture
def remote(engine):
    """Registers `remote` and, given an answer, serves it."""
    port, hosts = free_port(), []

    def serve(answer=None, **options):
        register_remote("remote", url=f"http://127.0.0.1:{port}", **options)
        engine.add([registry.registered.pop()])
        if answer:
            hosts.append(Host(answer, port))
        return hosts[-1] if answer else None

    yield serve
    for host in hosts:
        host.shutdown()
        host.server_close()


def on_the_sdk(function):
    def send(request):
        try:
            return deliver(request)
        finally:
            connections.close_all()

    handler = durable_execution(function, boto3_client=lambda_client(send=send))
    return lambda event: (200, {}, handler(event, SimpleNamespace(aws_request_id="request")))


def test_every_kind_of_operation(engine, remote, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_CHARS", 5)  # so that replay has to ask for more pages
    engine.function(lambda event, context: event * 2, name="double")
    effects = []

    def handler(event, context):
        first = context.step(lambda _: effects.append("first") or event)
        context.wait(Duration.from_hours(1))
        squares = context.map([1, 2, 3], lambda child, n, *_: child.step(lambda _: n * n), config=MapConfig(2))
        doubled = context.invoke("double", first)
        return [doubled, squares.get_results(), context.wait_for_callback(lambda *_: effects.append("asked"))]

    remote(on_the_sdk(handler))
    run = engine.complete("remote", 21)
    actions.succeed_callback(ADMIN, run.callbacks[0], "yes")
    engine.settle()

    assert run.result == [42, [1, 4, 9], "yes"]
    assert effects == ["first", "asked"]


def test_a_pause_loses_no_result_and_a_resume_carries_on(engine, remote):
    effects = []

    def pause(_):
        effects.append("first")
        actions.pause(ADMIN, run.id)
        connections.close_all()

    remote(on_the_sdk(lambda event, context: [context.step(pause), context.step(lambda _: effects.append("second"))]))
    run = Run.start("remote")
    engine.settle()
    assert (run.status, effects) == ("PAUSED", ["first"])

    actions.resume(ADMIN, run.id)
    engine.settle()

    assert (run.status, effects) == ("SUCCEEDED", ["first", "second"])


def test_a_plain_remote_function_gets_its_input_and_headers(engine, remote):
    host = remote(lambda event: (200, {}, {"got": event}), durable=False, headers={"Authorization": "Bearer made-up"})

    assert engine.start("remote", ["é"], tenant_id="blue").result == {"got": ["é"]}
    (request,) = host.requests
    assert request.path == "/2015-03-31/functions/function/invocations"
    assert (request.headers["Authorization"], request.headers["X-Amz-Tenant-Id"]) == ("Bearer made-up", "blue")


def test_a_host_that_is_down_costs_the_execution_nothing(engine, remote):
    remote()
    run = engine.start("remote")
    engine.advance(600)
    assert (run.status, run.row.crashes) == ("RUNNING", 0)
    assert limits.CRASHES_WITHOUT_PROGRESS < run.row.invocations < 30
    assert "Cannot reach" in run.events[-1].error["ErrorMessage"]

    remote(on_the_sdk(lambda event, context: "back"))
    engine.advance(30)

    assert run.result == "back"


@pytest.mark.parametrize(
    "answer",
    [(503, {}, "No upstream"), (200, {}, {"errorType": "CheckpointError", "errorMessage": "Connection refused"})],
)
def test_other_outages(engine, remote, answer):
    remote(lambda event: answer)
    run = engine.start("remote")
    engine.advance(200)

    assert (run.status, run.row.crashes) == ("RUNNING", 0)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (None, "Runtime.ExitError"),
        ((200, {}, {"errorType": "TypeError", "errorMessage": "x is undefined", "trace": ["at x"]}), "TypeError"),
        ((200, {"X-Amz-Function-Error": "Unhandled"}, "garbled"), "Runtime.Unknown"),
        ((200, {}, "Task timed out after 3.00 seconds"), "Runtime.InvalidResponse"),
        ((200, {}, {"statusCode": 200}), "Runtime.InvalidResponse"),
        ((200, {}, {"Status": "SUCCEEDED", "Result": {"not": "text"}}), "Runtime.InvalidResponse"),
        ((307, {"Location": "/elsewhere"}, ""), "Runtime.InvalidResponse"),
        ((200, {}, {"Status": "PENDING"}), "Execution.NothingToWaitFor"),
        ((200, {}, {"Status": "FAILED", "Error": {"ErrorType": "Declined", "StackTrace": 1}}), "Declined"),
    ],
)
def test_a_handler_that_keeps_going_wrong_fails_with_the_cause(engine, remote, answer, error):
    host = remote(lambda event: answer)

    run = engine.complete("remote")

    assert (run.status, run.error["ErrorType"]) == ("FAILED", error)
    assert not any("elsewhere" in request.path for request in host.requests)


@pytest.mark.parametrize(
    "url", ["127.0.0.1:9000", "file:///tmp", "http://", "http://a:b", "http://u:p@127.0.0.1", None]
)
def test_a_bad_url_stops_start_up(url):
    with pytest.raises(FunctionError, match=r"'remote'.*url"):
        register_remote("remote", url=url)
