"""Slow and waiting clients leave the web server answering, and leave nothing behind."""

import http.client
import json
import socket
from contextlib import ExitStack, closing

import psutil
import pytest
from django.conf import settings

from executions import processes
from executions.functions import catalog, registry
from executions.models import Execution, LogLine
from executions.server import waiting_calls
from tests.support.lambda_api import lambda_client, new_key, refusal
from tests.support.runs import Run
from tests.support.waiting import eventually

CLIENTS = 620


@pytest.fixture(scope="module")
def web(launch_for_module):
    processes.allow_many_files()
    catalog.publish([registry.declare("idle")])  # no worker has it, so its executions never end
    return launch_for_module("web")


@pytest.fixture(scope="module")
def token(web):
    return new_key().token


def send(web, text):
    client = socket.create_connection(("127.0.0.1", web.port), timeout=60)
    client.sendall(text.encode())
    return client


def call(web, method, path, token="", body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", web.port, timeout=60)) as connection:
        connection.request(method, path, body, {"Authorization": f"Bearer {token}"})
        reply = connection.getresponse()
        return reply.status, reply.headers, reply.read()


def waiting_call(token):
    path = f"/api/v1/executions/{Run.start('idle').id}?wait=300"
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\r\n"


def test_half_sent_requests_hold_no_thread(web):
    halves = ["GET /healthz HTTP/1.1\r\nHo", "POST /accounts/login/ HTTP/1.1\r\nContent-Length: 99\r\n\r\nuser"]
    with ExitStack() as clients:
        for number in range(CLIENTS):
            clients.enter_context(send(web, halves[number % 2]))

        assert call(web, "GET", "/healthz")[0] == 200
        assert psutil.Process(web.process.pid).num_threads() < 20


def test_waiting_calls_past_the_limit_are_refused_and_those_who_hang_up_make_room(web, token):
    request, server = waiting_call(token), psutil.Process(web.process.pid)
    start = "/api/v1/functions/idle/executions?wait=0.01"
    with ExitStack() as exits:
        clients = [exits.enter_context(send(web, request)) for _ in range(CLIENTS)]
        answered = set()

        def all_placed():
            for client in set(clients) - answered:
                client.setblocking(False)
                try:
                    assert client.recv(12) == b"HTTP/1.1 429"
                except BlockingIOError:
                    continue
                answered.add(client)
            return len(answered) == CLIENTS - waiting_calls.LIMIT

        eventually(all_placed, 120)
        before = Execution.objects.count()
        status, headers, body = call(web, "POST", start, token)
        assert (status, headers["Retry-After"], json.loads(body)["code"]) == (429, "1", "TooManyWaiting")
        assert refusal(lambda_client(url=web.url).invoke, FunctionName="idle")[:2] == ("TooManyRequestsException", 429)
        assert Execution.objects.count() == before
        assert call(web, "GET", "/healthz")[0] == 200

    eventually(lambda: call(web, "POST", start, token)[0] == 201)
    eventually(lambda: server.num_fds() < 100, what="the descriptors to be closed")


def test_a_chunked_body_is_read_whole(web, token):
    status, _, body = call(web, "POST", "/api/v1/functions/idle/executions", token, iter([b'{"input": ', b"7}"]))
    assert (status, json.loads(body)["input"]) == (201, 7)


def test_a_fast_download_is_not_kept_in_memory(web, token):
    run, server, text = Run.start("idle"), psutil.Process(web.process.pid), "x" * 100_000
    lines = (LogLine(execution_id=run.id, at=run.row.started_at, level="INFO", message=text) for _ in range(600))
    LogLine.objects.bulk_create(lines, batch_size=50)
    with closing(http.client.HTTPConnection("127.0.0.1", web.port, timeout=60)) as connection:
        connection.request("GET", f"/api/v1/executions/{run.id}/export", None, {"Authorization": f"Bearer {token}"})
        reply = connection.getresponse()
        sizes = [server.memory_info().rss for _ in iter(lambda: reply.read(1_000_000), b"")]
    assert (len(sizes) > 60, max(sizes) - sizes[0] < 25_000_000) == (True, True)


def test_a_reply_to_head_has_no_body_for_the_next_request_to_find(web):
    request = "{} /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: {}\r\n\r\n".format
    with send(web, request("HEAD", "keep-alive") + request("GET", "close")) as client:
        first, second, body = client.makefile("rb").read().split(b"\r\n\r\n")
    assert (b"Content-Length: 3" in first, second[:12], body) == (True, b"HTTP/1.1 200", b"ok\n")


@pytest.mark.parametrize(("schemes", "secure"), [("https", True), ("https, http", True), ("http", False)])
def test_a_proxy_on_this_machine_says_which_scheme_the_caller_used(web, schemes, secure):
    headers = f"Host: localhost\r\nOrigin: https://localhost\r\nX-Forwarded-Proto: {schemes}\r\nConnection: close"
    form = f"Content-Type: application/x-www-form-urlencoded\r\nCookie: {settings.CSRF_COOKIE_NAME}={'a' * 32}"
    body = f"csrfmiddlewaretoken={'a' * 32}"
    request = f"POST /accounts/login/ HTTP/1.1\r\n{headers}\r\n{form}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    with send(web, request) as client:
        assert client.recv(12) == (b"HTTP/1.1 200" if secure else b"HTTP/1.1 403")


def test_a_stopping_server_answers_those_who_wait(web, token):
    with send(web, waiting_call(token)) as client:
        assert call(web, "GET", "/healthz")[0] == 200  # connections are accepted in order
        assert web.stop() == 0
        assert client.recv(12) == b"HTTP/1.1 200"
    assert "Traceback" not in web.output
