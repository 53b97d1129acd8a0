"""`max_per_key` on real workers that are killed, while an operator stops and retries executions."""

import random
from collections import defaultdict
from contextlib import suppress
from itertools import accumulate

import pytest

from executions.errors import Conflict
from executions.models import Execution
from executions.models.execution import HOLDS_SLOT
from executions.services import actions
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually


@pytest.mark.slow
def test_no_keys_limit_is_exceeded_and_no_slot_leaks(launch, ledger):
    def worker():
        return launch("worker", "--functions=tests.faults.keyed_handlers", "--concurrency=4")

    chance, workers = random.Random(1), [worker(), worker()]
    launch("scheduler")
    runs = [Run.start("keyed", {"tenant": tenant}, priority=chance.randrange(2)) for _ in range(9) for tenant in "ab"]
    retried_at = defaultdict(list)
    for turn in range(8):
        ledger.await_run("first", number=2 * turn + 1)
        if turn in (2, 5):
            workers.pop(0).kill()
            workers.append(worker())
        for run in Run(ledger.runs("first")[-1]["execution"]), chance.choice(runs):
            with suppress(Conflict):
                actions.stop(ADMIN, run.id, kill=turn % 2 == 0)
                retried = actions.retry(ADMIN, run.id)
                if retried.queued_for_slot:
                    retried_at[retried.id.hex].append(retried.queued_at.timestamp())
    eventually(lambda: not Execution.objects.filter(ended_at=None).exists(), 180, "every queue to drain")

    assert {run.status for run in runs} == {"SUCCEEDED"}
    assert not Execution.objects.filter(HOLDS_SLOT).exists()
    for tenant in "ab":
        # Seen from outside, an execution is under way from its first effect to its last, unless it queued in between.
        spells = defaultdict(list)
        for entry in ledger.entries():
            if entry["tenant"] == tenant:
                spell = sum(moment < entry["at"] for moment in retried_at[entry["execution"]])
                spells[entry["execution"], spell].append(entry["at"])
        edges = sorted(edge for times in spells.values() for edge in ((min(times), 1), (max(times) + 1e-6, -1)))
        assert max(accumulate(change for _, change in edges)) == 2
