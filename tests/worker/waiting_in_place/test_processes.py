import pytest

from tests.support.runs import Run

TURNS = 150


@pytest.mark.slow
def test_loops_wait_in_place_in_both_kinds_of_sandbox(launch):
    launch("worker", "--functions", "tests.worker.waiting_in_place.handlers")
    runs = [Run.start(function, TURNS) for function in ("isolated", "shared")]
    for run in runs:
        assert run.ended(180).result == sum(range(TURNS))
        # On a busy machine a child can outlast the short stay of a loop's first turns, or memory can run short.
        assert run.row.invocations < TURNS / 2
