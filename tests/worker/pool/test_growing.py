"""A real worker grows with steps that wait, holds back steps that compute, and shrinks again."""

import sys

import pytest

from executions.models import Process
from tests.support.runs import Run
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="Linux's process states")]


@pytest.fixture(scope="module", autouse=True)
def product(launch_for_module):
    environment = {"DJANGO_SETTINGS_MODULE": "tests.worker.pool.settings"}
    return launch_for_module("worker", "--functions=tests.worker.pool.handlers", environment=environment)


def arrived(folder):
    return len(list(folder.glob("*.arrived")))


def worker():
    return Process.objects.get(role="worker")


def test_it_grows_to_as_many_steps_as_wait_and_then_shrinks(tmp_path):
    runs = [Run.start("waits", str(tmp_path)) for _ in range(30)]
    eventually(lambda: arrived(tmp_path) == 30, 120)
    eventually(lambda: worker().sandboxes >= 30)
    (tmp_path / "open").touch()

    assert len({run.ended().result for run in runs}) == 30
    eventually(lambda: worker().sandboxes < 25 and worker().limited_by == "")


@pytest.mark.parametrize("function", ["computes", "computes_in_a_subprocess"])
def test_steps_that_compute_are_held_back_and_another_function_is_not(tmp_path, function):
    runs = [Run.start(function, str(tmp_path)) for _ in range(12)]
    try:
        eventually(lambda: arrived(tmp_path) >= 2 and worker().limited_by == "cpu")
        assert Run.start("pid-0").ended().status == "SUCCEEDED"
        assert arrived(tmp_path) < 12  # two, unless some were caught waiting for the disk
    finally:
        (tmp_path / "open").touch()
    assert {run.ended().status for run in runs} == {"SUCCEEDED"}


def test_many_functions_stay_warm_together():
    first, second = ([Run.start(f"pid-{number}").ended().result for number in range(20)] for _ in range(2))
    assert first == second
