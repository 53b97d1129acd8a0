"""Sending a sandbox's spans when an invocation has ended, since an idle sandbox is killed without notice."""

import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

WAIT_SECONDS = 0.5
_DISTRUST_SECONDS = 60


class Flusher:
    """A flush blocks for as long as the exporter retries, whatever timeout it is given. So it has its own thread."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="durable-spans")
        self._lock = threading.Lock()
        self._latest: Future[bool] | None = None
        self._slow_until = float("-inf")

    def flush(self, provider: "TracerProvider") -> None:
        """Waits a moment, unless the collector has lately been slow or absent. The flush goes on either way."""
        with self._lock:
            # One that has not begun will take these spans too.
            if self._latest is None or self._latest.running() or self._latest.done():
                self._latest = self._thread.submit(provider.force_flush)
            flushed = self._latest
        if time.monotonic() >= self._slow_until and wait([flushed], WAIT_SECONDS).not_done:
            self._slow_until = time.monotonic() + _DISTRUST_SECONDS


_flusher = Flusher()
os.register_at_fork(after_in_child=_flusher.__init__)  # type: ignore[misc]  # its thread does not survive a fork
flush = _flusher.flush
