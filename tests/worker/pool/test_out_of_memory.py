"""What counts against an execution when the system kills its sandbox for want of memory."""

from executions.engine.checkpoints import invocation
from executions.models import Execution
from executions.worker import sharing, watch
from executions.worker.occupancy import Running
from tests.support.runs import Run


def test_one_that_is_killed_every_time_fails_although_it_always_has_company(engine):
    engine.function(lambda event, context: 1, name="greedy")
    run, counted, alone = Run.start("greedy"), [], []
    for _ in range(10):
        claimed = engine.claim()
        alone.append(sharing.runs_alone(claimed))
        invocation.close(claimed, watch.out_of_memory([Running(claimed)], had_company=True))
        counted.append(run.row.crashes)
        Execution.objects.filter(ready_at__isnull=False).update(ready_at=claimed.invoked_at)

    assert counted == [0, 0, 0, 0, 0, 1, 2, 3, 4, 5]
    assert alone == [False] + [True] * 9  # or it would take a shared sandbox down again
    assert (run.row.status, run.row.error_type) == ("FAILED", "Runtime.OutOfMemory")
