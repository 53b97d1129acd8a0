"""The scheduler: applies what is due, and does the periodic duties. Any number may run."""

import logging
import threading
import time
from collections.abc import Callable

from django.utils.module_loading import import_string

from executions.engine import clock, due
from executions.models import Process
from executions.models.installation import HEARTBEAT_SECONDS
from executions.runtime import catalogue
from executions.runtime.database import surviving
from executions.runtime.duties import DUTIES

logger = logging.getLogger(__name__)
# No timer is shorter than a second, so looking this often finds each one before it is due.
_LOOK_SECONDS = 0.25


def run(stop: threading.Event) -> None:
    presence = catalogue.Presence(Process.Role.SCHEDULER)
    for path, seconds in DUTIES.items():
        threading.Thread(target=_repeat, args=(import_string(path), seconds, stop), name=path, daemon=True).start()
    logger.info("Scheduler ready")
    beaten_at = float("-inf")
    while not stop.is_set():
        pause = 1.0
        with surviving("apply what is due"):
            if time.monotonic() - beaten_at >= HEARTBEAT_SECONDS:
                presence.beat()
                beaten_at = time.monotonic()
            pause = _apply_due()
        time.sleep(pause)
    with surviving("sign off"):
        presence.leave()


def _apply_due() -> float:
    """Returns how long to sleep."""
    moment = due.next_due()
    wait = (moment - clock.now()).total_seconds() if moment else _LOOK_SECONDS
    if wait > 0:
        return min(wait, _LOOK_SECONDS)
    # If nothing was handled, others hold those rows.
    return 0 if due.run_due() else 0.02


def _repeat(duty: Callable[[], object], seconds: float, stop: threading.Event) -> None:
    while not stop.is_set():
        more = False
        with surviving(f"run {duty.__module__}.{duty.__name__}"):
            more = bool(duty())
        if not more:
            stop.wait(seconds)
