"""`up --reload`: noticing that a handler's files have changed."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable
from importlib.machinery import PathFinder
from pathlib import Path

import watchfiles

from executions.functions.sources import Code, Source
from executions.functions.task_root import TaskRoot

logger = logging.getLogger(__name__)


def watch(where: Iterable[Source], on_change: Callable[[], None], stop: threading.Event) -> None:
    folders = {folder for source in where for folder in _folders(source)}
    only_code = watchfiles.PythonFilter(extra_extensions=(".yaml", ".yml"))

    def look() -> None:
        for changes in watchfiles.watch(
            *folders, watch_filter=only_code, stop_event=stop, ignore_permission_denied=True
        ):
            logger.info("%s changed; restarting the worker", min(path for _, path in changes))
            on_change()

    if folders:
        threading.Thread(target=look, name="durable-reload").start()


def _folders(source: Source) -> list[Path]:
    """The whole folder, since a handler's helpers live beside it."""
    if isinstance(source, TaskRoot):
        return [source.folder, *source.layers]
    if not isinstance(source, Code):
        return []
    if (file := Path(source.working_folder, Path(source.target).expanduser())).is_file():
        return [file.parent]
    # Only the top-level name is looked up: finding a submodule would import its package into this process.
    found = PathFinder.find_spec(source.target.partition(".")[0], [source.working_folder, *sys.path])
    if found and found.submodule_search_locations:
        return [Path(location) for location in found.submodule_search_locations]
    return [Path(found.origin).parent if found and found.origin else Path(source.working_folder)]
