import pytest

from executions.models import AuditEntry, Execution
from executions.models.job import Job
from executions.services import bulk
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_a_bulk_retry_pays_each_once_though_a_scheduler_is_killed(launch, tmp_path):
    ledger = tmp_path / "provider" / "ledger"
    launch("worker", "--functions", "tests.api.handlers")
    first = launch("scheduler")
    for run in [Run.start("pay", {"ledger": str(ledger), "n": number}) for number in range(40)]:
        run.ended()
    ledger.parent.mkdir()
    bulk.submit(ADMIN, "retry", Execution.objects.all(), pace=bulk.Pace(rate=20, at_once=3))
    eventually(lambda: Job.objects.get().processed)
    first.kill()
    launch("scheduler", wait=False)
    launch("scheduler")
    eventually(lambda: Job.objects.get().ended, 120)
    assert Job.objects.get().counts == {"SUCCEEDED": 40}
    assert sorted(map(int, ledger.read_text().split())) == list(range(40))
    assert AuditEntry.objects.filter(action="retry").count() == 40
