"""Publishing hints from a background thread, so that a slow or absent broker delays nobody."""

import atexit
import logging
import math
import os
import threading
import time
import uuid
from collections import Counter
from contextlib import suppress
from typing import Any

from executions.broker.app import WAKE, celery, queue_name

logger = logging.getLogger(__name__)
# A woken worker goes on until nothing is left, so more hints than this in one queue would wake nobody new.
QUEUE_LIMIT = 32
# A burst of that many is sent at once, and wakes as many workers. After it, one hint in this time speaks for all.
_SECONDS_PER_HINT = 0.01
_RETRY_SECONDS = 1
_EXIT_SECONDS = 0.5


class _Sender:
    def __init__(self) -> None:
        self._pending: Counter[tuple[str, str]] = Counter()
        self._room: Counter[str] = Counter()  # in each queue when last asked, less what has been sent since
        self._paced_until = 0.0  # when the hints so far would all have been sent, at that pace
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._busy = self._failing = False
        self._producer: Any = None

    def send(self, function: str, version: str) -> None:
        with self._changed:
            if not self._pending:
                self._changed.notify_all()
            self._pending[function, version] += 1
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="durable-hints", daemon=True)
                self._thread.start()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._failing or not (self._pending or self._busy), _EXIT_SECONDS)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._pending)
                batch, self._pending, self._busy = self._pending, Counter(), True
            try:
                for (function, version), count in batch.items():
                    self._publish(function, version, self._allow(count))
            except Exception as error:
                self._recover(error)
            else:
                self._failing = False
                if not self._allowance():
                    time.sleep(_SECONDS_PER_HINT)

    def _allowance(self) -> int:
        return max(0, QUEUE_LIMIT - math.ceil(max(0, self._paced_until - time.monotonic()) / _SECONDS_PER_HINT))

    def _allow(self, count: int) -> int:
        """How many of a function's hints to send. Each function gets at least one."""
        count = min(count, self._allowance())
        self._paced_until = max(self._paced_until, time.monotonic()) + count * _SECONDS_PER_HINT
        return max(count, 1)

    def _publish(self, function: str, version: str, count: int) -> None:
        if self._producer is None:
            connection = celery().connection_for_write()
            connection.ensure_connection(max_retries=0)
            self._producer = connection.Producer(serializer="json")
        queue = queue_name(function, version)
        if self._room[queue] < count:
            self._room[queue] = QUEUE_LIMIT - self._producer.channel.queue_declare(queue).message_count
        for _ in range(min(count, self._room[queue])):
            self._room[queue] -= 1
            # Celery's message protocol 1, written out: `send_task` costs several times as much.
            message = {"task": WAKE, "id": str(uuid.uuid4()), "args": [function, version], "kwargs": {}}
            self._producer.publish(message, routing_key=queue)

    def _recover(self, error: Exception) -> None:
        if not self._failing:
            logger.warning("The broker takes no hints, so workers find new work by polling: %s", error)
        with self._changed:
            self._failing = True
            self._changed.notify_all()
        with suppress(Exception):
            self._producer.connection.collect()
        self._producer = None
        time.sleep(_RETRY_SECONDS)


_sender = _Sender()


def send(function: str, version: str) -> None:
    _sender.send(function, version)


def _start_afresh() -> None:
    global _sender
    _sender = _Sender()


os.register_at_fork(after_in_child=_start_afresh)
atexit.register(lambda: _sender.flush())
