import pytest

from executions.database import clock
from executions.models import Execution, Process
from tests.support.runs import Run
from tests.support.waiting import eventually


@pytest.mark.slow
def test_a_full_worker_passes_a_hint_on_to_one_that_has_room(launch, tmp_path):
    environment = {"DJANGO_SETTINGS_MODULE": "tests.faults.settings_without_polling"}
    arguments = ("worker", "--functions=tests.worker.pool.handlers")
    for product in [launch(*arguments, f"--concurrency={n}", environment=environment, wait=False) for n in (1, 5)]:
        product.ready()
    for _ in range(2):  # by its second heartbeat, each has finished looking for the other
        since = clock.now()
        eventually(lambda since=since: Process.objects.filter(seen_at__gt=since).count() == 2)

    for number in range(1, 7):
        Run.start("waits", str(tmp_path))
        eventually(lambda number=number: len(list(tmp_path.glob("*.arrived"))) == number)

    assert len(set(Execution.objects.values_list("worker", flat=True))) == 2
    eventually(lambda: set(Process.objects.values_list("limited_by", flat=True)) == {"ceiling"})
