"""Calling the steps that wait for a limit, as time makes room for them."""

import time

from executions.database import clock
from executions.engine.step_limits import queues

LOOK_SECONDS = 0.25


def work() -> bool:
    """Sleeps until a queue that is due before the next look, because a late call leaves a rate unfilled."""
    due_at = queues.next_due()
    if due_at is None or (wait := (due_at - clock.now()).total_seconds()) > LOOK_SECONDS:
        return False
    time.sleep(max(0, wait))
    queues.run_due()
    return True
