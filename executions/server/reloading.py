"""`up --reload`: noticing that a handler's files have changed."""

import logging
import threading
from collections.abc import Callable, Iterable

import watchfiles

from executions.functions.sources import Source

logger = logging.getLogger(__name__)


def watch(where: Iterable[Source], on_change: Callable[[], None], stop: threading.Event) -> None:
    folders = {folder for source in where for folder in source.folders()}
    only_code = watchfiles.PythonFilter(extra_extensions=(".yaml", ".yml"))

    def look() -> None:
        for changes in watchfiles.watch(
            *folders, watch_filter=only_code, stop_event=stop, ignore_permission_denied=True
        ):
            logger.info("%s changed; restarting the worker", min(path for _, path in changes))
            on_change()

    if folders:
        threading.Thread(target=look, name="durable-reload").start()
