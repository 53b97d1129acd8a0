"""Replacing workers and code under running executions."""

import os
import signal

import pytest

from executions.models import Process
from tests.support.product import alive
from tests.support.runs import Run
from tests.support.waiting import eventually

VERSIONED = """
from durable_admin import durable_function

@durable_function(name="greet", version={0})
def greet(event, context):
    return "version {0}"
"""
CATCHES_SIGTERM = """
import signal, sys
from tests.faults.handlers import *

signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
"""


def source(tmp_path, name, text):
    (path := tmp_path / f"{name}.py").write_text(text)
    return f"--functions={path}"


@pytest.mark.parametrize("handler_catches_it", [False, True])
def test_on_sigterm_a_worker_lets_running_steps_report_and_exits(launch, worker, ledger, tmp_path, handler_catches_it):
    old = launch("worker", source(tmp_path, "app", CATCHES_SIGTERM)) if handler_catches_it else worker()
    runs = [Run.start("gated", {"once": once}) for once in (True, False)]
    ledger.await_run("held", number=2)
    family = old.descendants()

    old.process.terminate()
    eventually(lambda: "Stopping once" in old.output)
    late = Run.start("quick")
    ledger.open("gate")

    assert old.process.wait(60) == 0
    assert not any(map(alive, family))
    assert not Process.objects.exists()
    assert late.row.invocations == 0
    for run in runs:
        assert (run.row.token, run.row.crashes) == (None, 0)
        assert [(step.name, step.status) for step in run.operations] == [("before", "SUCCEEDED"), ("held", "SUCCEEDED")]

    worker()
    for run in runs:
        assert run.ended().result == [entry["nonce"] for entry in ledger.entries() if entry["execution"] == run.id.hex]
        assert [step.attempt for step in run.operations] == [1, 1, 1]


def test_ctrl_c_stops_up_as_gently_as_sigterm(launch, ledger):
    product = launch("up", "--functions=tests.faults.handlers")
    run = Run.start("gated", {"once": True})
    ledger.await_run("held")
    family = product.descendants()

    # A terminal signals the whole foreground group, which is all but the fork server's session.
    for pid in [product.process.pid, *(process.pid for process in family)]:
        if os.getpgid(pid) == os.getpgid(0):
            os.kill(pid, signal.SIGINT)
    eventually(lambda: "Stopping once" in product.output)
    ledger.open("gate")

    assert product.process.wait(60) == 0
    assert run.operation("held").status == "SUCCEEDED"
    assert run.row.token is None
    assert "Traceback" not in product.output
    assert "ERROR" not in product.output
    eventually(lambda: not any(map(alive, family)))


def test_a_second_ctrl_c_does_not_wait_for_steps(launch, ledger):
    product = launch("up", "--functions=tests.faults.handlers")
    Run.start("gated")
    ledger.await_run("held")
    family = product.descendants()

    product.process.send_signal(signal.SIGINT)
    eventually(lambda: "Stopping once" in product.output)
    product.process.send_signal(signal.SIGINT)

    assert product.process.wait(60) == 130
    eventually(lambda: not any(map(alive, family)))


def test_a_worker_leaves_a_function_or_version_that_it_lacks(launch, worker, tmp_path):
    first, second = (source(tmp_path, f"version{number}", VERSIONED.format(number)) for number in (1, 2))
    launch("worker", first).stop()
    waiting = Run.start("greet")

    for product in [launch("worker", second, wait=False), worker(wait=False)]:
        product.ready()
    assert Run.start("greet").ended().result == "version 2"
    assert Run.start("quick").ended().status == "SUCCEEDED"
    assert (waiting.status, waiting.row.invocations) == ("RUNNING", 0)

    launch("worker", first)
    assert waiting.ended().result == "version 1"


def test_parents_and_children_do_not_deadlock_at_concurrency_1(launch, worker):
    worker("--concurrency=1")
    runs = [Run.start("countdown", {"n": 4}) for _ in range(5)]
    assert [run.ended().result for run in runs] == [4] * 5
