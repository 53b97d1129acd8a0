"""The scheduler: applies what is due, and runs the periodic tasks. Any number may run."""

import logging
import threading
import time
from collections.abc import Callable

from executions.database import clock
from executions.database.connections import EngineConnections
from executions.database.outages import log_and_continue
from executions.engine import due
from executions.engine.heartbeats import Heartbeat
from executions.models import Process
from executions.models.installation import HEARTBEAT_SECONDS
from executions.scheduler.periodic_tasks import TASKS

logger = logging.getLogger(__name__)
# No timer is shorter than a second, so looking this often finds each one before it is due.
_LOOK_SECONDS = 0.25
# The periodic tasks take turns on these. A slow webhook, a purge and a bulk job together still leave one free.
_TASK_CONNECTIONS = 4


def run(stop: threading.Event) -> None:
    heartbeat = Heartbeat(Process.Role.SCHEDULER)
    database = EngineConnections(_TASK_CONNECTIONS)
    for task, seconds in TASKS.items():
        arguments = (task, seconds, database, stop)
        threading.Thread(target=_repeat, args=arguments, name=task.__module__, daemon=True).start()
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


def _repeat(task: Callable[[], object], seconds: float, database: EngineConnections, stop: threading.Event) -> None:
    def run_once() -> bool:
        with log_and_continue(f"run {task.__module__}.{task.__name__}"):
            return bool(task())
        return False

    while not stop.is_set():
        if not database.call(run_once):
            stop.wait(seconds)
