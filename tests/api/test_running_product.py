"""The client, the commands and the interactive docs, against real processes."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from durable_admin import Client
from tests.support.product import ROOT, free_port
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def product(launch_for_module):
    return launch_for_module("up", "--functions", "tests.api.handlers")


@pytest.fixture(scope="module")
def token(product, launch_for_module):
    printed = json.loads(launch_for_module.command("create_key", "ci", "--role", "admin").stdout)
    assert list(printed) == ["access_key_id", "secret_access_key", "token"]
    return printed["token"]


@pytest.fixture
def durable(product, token):
    return Client(product.url, token)


def test_the_client_needs_no_django(product, token, tmp_path):
    script = "import sys; from durable_admin import Client; print(Client().run('echo', 2**70), 'django' in sys.modules)"
    environment = {"DURABLE_URL": product.url, "DURABLE_TOKEN": token, "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == f"{2**70} False\n", done.stderr
    assert list(tmp_path.iterdir()) == []


def test_answer_a_callback_while_many_wait(durable):
    execution = durable.start("ask")
    (callback,) = eventually(lambda: list(durable.callbacks(execution)))
    with pytest.raises(TimeoutError, match="still RUNNING"):
        durable.result(execution, timeout=0.1)
    with ThreadPoolExecutor(40) as pool:
        results = [pool.submit(durable.result, execution, 120) for _ in range(40)]
        durable.heartbeat(callback)
        durable.succeed(callback, {"ok": True})
    assert {result.result() for result in results} == {'{"ok": true}'}
    with pytest.raises(Client.ApiError) as late:
        durable.fail(callback, "too late")
    assert (late.value.status, late.value.code) == (409, "CallbackClosed")


def test_control_through_the_client(durable):
    execution = durable.start("ask", name="controlled")
    assert durable.pause(execution)["status"] in ("PAUSING", "PAUSED")
    durable.resume(execution)
    eventually(lambda: list(durable.callbacks(execution)))
    durable.stop(execution["id"], "not needed")
    with pytest.raises(Client.ExecutionFailed, match="STOPPED"):
        durable.result(execution)
    assert durable.retry(execution)["status"] == "RUNNING"
    durable.fail(eventually(lambda: next(durable.callbacks(execution), None)), "no")
    assert durable.wait(execution)["error"]["message"] == "no"
    assert "answer" in [operation["name"] for operation in durable.operations(execution)]
    durable.delete(execution)
    assert list(durable.executions(q="controlled")) == []


def test_a_client_that_is_still_sending_gets_to_read_the_refusal(durable):
    with pytest.raises(Client.ApiError, match="larger than the limit"):
        durable.start("echo", "x" * 30_000_000)


def test_waiting_rides_out_a_web_server_that_is_not_up_yet(durable, token, launch_for_module):
    port = free_port()
    early, execution = Client(f"http://127.0.0.1:{port}", token), durable.start("echo", "late")
    with pytest.raises(Client.ApiError, match="No answer"):
        early.get(execution)
    web = launch_for_module("web", port=port, wait=False)
    assert early.result(execution) == "late"
    web.stop()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_start_reads_a_file_as_windows_saves_it(product, launch_for_module, tmp_path, encoding):
    (file := tmp_path / "input.json").write_text('{\r\n "city": "Köln", "n": 9223372036854775807\r\n}\r\n', encoding)
    done = launch_for_module.command("start", "echo", "--input", f"@{file}", "--wait")
    assert (done.returncode, json.loads(done.stdout)["result"]) == (0, {"city": "Köln", "n": 2**63 - 1})


def test_start_exits_0_unless_it_waited_for_a_failure(product, launch_for_module):
    line = ("start", "pay", "--name", "doomed", "--input", "@-")
    started, waited = (launch_for_module.command(*line, *more, input="{}") for more in ([], ["--wait"]))
    assert (started.returncode, waited.returncode) == (0, 1)
    assert [json.loads(waited.stdout)[part] for part in ("id", "status")] == [
        json.loads(started.stdout)["id"],
        "FAILED",
    ]


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["nope"], 3, "no function named 'nope'"),
        (["echo", "--input", "{'a': 1}"], 2, "not valid JSON"),
        (["echo", "--input", ""], 2, "is empty"),
        (["echo", "--input", "@missing.json"], 2, "Cannot read missing.json"),
    ],
)
def test_start_names_the_cause_of_a_refusal(product, launch_for_module, arguments, code, cause):
    done = launch_for_module.command("start", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (code, "", 1)
    assert cause in done.stderr
