"""One process at a time dies or misbehaves. How long recovery takes is measured by `make soak`."""

import os
import signal

import psutil
import pytest
from django.db import connection

from executions.models import Execution
from tests.faults.site import signal_all
from tests.support.runs import Run
from tests.support.waiting import eventually


def interruptions(run):
    return [event.error["ErrorType"] for event in run.events if event.type == "InvocationCompleted" and event.error]


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda sandbox: sandbox.kill(), "Runtime.ExitError"),
        (lambda sandbox: sandbox.parent().kill(), "Runtime.SandboxLost"),
        (lambda sandbox: sandbox.suspend(), "Runtime.Frozen"),
    ],
    ids=["sandbox killed", "fork server killed", "sandbox stopped"],
)
def test_a_worker_replaces_a_lost_sandbox_without_the_scheduler(worker, ledger, harm, cause):
    worker()
    run = Run.start("gated")
    harm(psutil.Process(ledger.await_run("held")["pid"]))
    ledger.await_run("held", number=2)
    ledger.open("gate")

    assert run.ended().status == "SUCCEEDED"
    assert ledger.steps(run.id) == ["before", "held", "held", "after"]
    assert interruptions(run) == [cause]


def test_another_worker_takes_over_from_a_killed_one_whatever_the_timeout(launch, worker, ledger):
    first = worker()
    repeatable, payment = Run.start("gated"), Run.start("gated", {"once": True})
    ledger.await_run("held", number=2)
    first.kill()
    launch("scheduler", wait=False)
    worker()
    ledger.open("gate")

    assert repeatable.ended().status == "SUCCEEDED"
    assert (repeatable.row.timeout, interruptions(repeatable)) == (5400, ["Runtime.WorkerLost"])
    assert ledger.steps(repeatable.id) == ["before", "held", "held", "after"]
    assert payment.ended().status == "FAILED"
    assert ledger.steps(payment.id) == ["before", "held"]


def test_a_worker_frozen_inside_a_checkpoints_transaction_is_replaced(launch, worker, ledger):
    first = worker()
    launch("scheduler")
    run = Run.start("freezes_in_a_checkpoint")
    assert ledger.await_run("freezing")["in_transaction"]
    # SQLite cannot take a lock from a live process: there, the worker must be running to kill its frozen sandbox.
    if connection.vendor == "postgresql":
        signal_all([psutil.Process(first.process.pid), *first.descendants()], "suspend")
        worker()

    assert run.ended().status == "SUCCEEDED"
    assert len(run.children) == len(ledger.runs("quick")) == 1


def test_a_step_that_hangs_spins_or_leaks_harms_only_its_own_execution(worker, ledger):
    process = worker(environment={"DURABLE_SANDBOX_MEMORY_MB": "300"}).process
    bystander = Run.start("gated")
    ledger.await_run("held")
    unruly = [Run.start("unruly", {"how": how}) for how in ("hang", "spin")]
    greedy = Run.start("greedy")

    for run in unruly:
        assert run.ended().result == "behaved"
        assert set(interruptions(run)) == {"Sandbox.Timedout"}
    assert greedy.ended(120).error["ErrorType"] == "Runtime.OutOfMemory"
    ledger.open("gate")
    assert bystander.ended().row.invocations == 1
    assert process.poll() is None


def test_a_step_that_holds_the_gil_or_a_transaction_for_30_seconds_costs_nobody_a_lease(launch, worker, ledger):
    worker()
    launch("scheduler")
    runs = [Run.start("gated"), Run.start("holds_the_gil", {"seconds": 20}), Run.start("gated", {"once": True})]
    ledger.await_run("held", number=2)
    ledger.await_run("holding")
    runs.append(Run.start("holds_a_transaction", {"seconds": 30}))
    ledger.await_run("holding", number=2)
    ledger.open("gate")
    runs.append(Run.start("quick"))

    assert [(run.ended(120).status, run.row.invocations) for run in runs] == [("SUCCEEDED", 1)] * 5
    assert len(ledger.entries()) == 3 + 1 + 3 + 1 + 1


def test_up_restarts_each_role_that_dies(launch, ledger):
    product = launch("up", "--functions=tests.faults.handlers")

    def roles():
        everyone = (process.info for process in psutil.process_iter(["pid", "ppid", "status"]))  # skips any that vanish
        children = (each for each in everyone if each["ppid"] == product.process.pid)
        return {child["pid"] for child in children if child["status"] != psutil.STATUS_ZOMBIE}

    first = roles()
    run = Run.start("sleeper", {"seconds": 1})
    eventually(lambda: run.row.invocations and not run.row.token)
    for pid in first:
        os.kill(pid, signal.SIGKILL)

    eventually(lambda: len(roles() - first) == len(first) == 3)
    product.ready()
    assert run.ended().status == Run.start("sleeper", {"seconds": 1}).ended().status == "SUCCEEDED"
    assert product.stop() == 0
    assert not Execution.objects.filter(token__isnull=False)


@pytest.mark.slow
def test_an_execution_that_kills_its_workers_is_failed_and_its_neighbours_are_not(launch):
    launch("up", "--functions=tests.faults.worker_killer")
    plain = Run.start("plain_neighbour")
    eventually(lambda: plain.row.token)
    neighbours, culprit = [Run.start("neighbour") for _ in range(2)], Run.start("culprit")

    assert culprit.ended(300).error["ErrorType"] == "Runtime.WorkerLost"
    assert (culprit.row.current_name, culprit.row.invocations) == ("take down", 5)
    assert [run.ended().result for run in neighbours] == ["done", "done"]
    assert (plain.status, plain.row.invocations) == ("FAILED", 1)
