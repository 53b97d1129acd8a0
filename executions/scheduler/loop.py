"""The scheduler: applies what is due, and runs the periodic tasks. Any number may run."""

import logging
import threading
import time
from collections.abc import Callable

from executions.database import clock
from executions.database.outages import log_and_continue
from executions.engine import due
from executions.engine.heartbeats import Heartbeat
from executions.models import Process
from executions.models.installation import HEARTBEAT_SECONDS
from executions.scheduler.periodic_tasks import TASKS

logger = logging.getLogger(__name__)
# No timer is shorter than a second, so looking this often finds each one before it is due.
_LOOK_SECONDS = 0.25


def run(stop: threading.Event) -> None:
    heartbeat = Heartbeat(Process.Role.SCHEDULER)
    for task, seconds in TASKS.items():
        threading.Thread(target=_repeat, args=(task, seconds, stop), name=task.__module__, daemon=True).start()
    logger.info("Scheduler ready")
    beaten_at = float("-inf")
    while not stop.is_set():
        pause = 1.0
        with log_and_continue("apply what is due"):
            if time.monotonic() - beaten_at >= HEARTBEAT_SECONDS:
                heartbeat.beat()
                beaten_at = time.monotonic()
            pause = _apply_due()
        time.sleep(pause)
    with log_and_continue("sign off"):
        heartbeat.leave()


def _apply_due() -> float:
    """Returns how long to sleep."""
    moment = due.next_due()
    wait = (moment - clock.now()).total_seconds() if moment else _LOOK_SECONDS
    if wait > 0:
        return min(wait, _LOOK_SECONDS)
    # If nothing was handled, others hold those rows.
    return 0 if due.run_due() else 0.02


def _repeat(task: Callable[[], object], seconds: float, stop: threading.Event) -> None:
    while not stop.is_set():
        more = False
        with log_and_continue(f"run {task.__module__}.{task.__name__}"):
            more = bool(task())
        if not more:
            stop.wait(seconds)
