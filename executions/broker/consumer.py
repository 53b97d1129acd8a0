"""The Celery worker, that receives hints. Each leads to one claim at most, so one thread takes them all."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from celery import Task
from kombu import Exchange, Message, Queue
from kombu.transport.virtual import QoS

from executions.broker.app import WAKE, celery, queue_name

logger = logging.getLogger(__name__)


def at_once(task: Task, *_: Any, **__: Any) -> Callable[..., None]:
    """Celery's usual strategy tracks each task's request, state and result, which costs more than a hint does."""

    def on_message(message: Message, body: Any, *_: Any) -> None:
        message.ack()
        try:
            task.run(*body["args"])
        except Exception:
            logger.exception("Could not act on a hint")

    return on_message


def start(version_ids: Iterable[tuple[str, str]], on_hint: Callable[[str, str], None]) -> None:
    """It runs on a thread of its own, and is not stopped: hints that it holds at exit are lost without harm."""
    app = celery()
    app.set_default()  # where the consumer's thread looks tasks up; no other app's tasks run in this process
    # On losing Redis, kombu would try to put back the hints that it holds, and dump them in the temp folder.
    QoS.restore_at_shutdown = False
    names = [queue_name(*version_id) for version_id in version_ids]
    app.conf.task_queues = [Queue(name, Exchange(""), routing_key=name, no_declare=True) for name in names]
    app.conf.task_default_queue = names[-1]

    @app.task(name=WAKE, shared=False, Strategy=f"{__name__}:at_once")
    def wake(function: str, version: str) -> None:
        on_hint(function, version)

    def consume() -> None:
        while True:
            try:
                app.WorkController(
                    pool_cls="solo",
                    concurrency=1,
                    without_gossip=True,
                    without_mingle=True,
                    without_heartbeat=True,
                ).start()
            except (Exception, SystemExit):
                logger.exception("The Celery consumer failed")
            time.sleep(1)

    threading.Thread(target=consume, name="durable-consumer", daemon=True).start()
