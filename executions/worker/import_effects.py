"""Noticing whether an import made something that forks of the process must not share, or would not inherit."""

import gc
import os
import random
import signal
import sys
import threading
import traceback
import uuid
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from executions import processes
from executions.handlers import snapshot

_RANDOM = "made a random value or generator"
_OWN_PID = "asked for its process id"
_WATCHED = (
    (os, "urandom", _RANDOM),
    (os, "getrandom", _RANDOM),
    (random, "_urandom", _RANDOM),  # behind `secrets`, and so behind numpy's generators
    (random.Random, "seed", _RANDOM),
    (uuid, "uuid1", _RANDOM),
    (os, "getpid", _OWN_PID),
)
_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
_OUR_FOLDER = os.path.dirname(processes.__file__) + os.sep


class ImportEffects:
    """Made before the import."""

    def __init__(self) -> None:
        self._seen: list[str] = []
        self._replaced: list[tuple[Any, str, Any, Any]] = []
        if sys.platform != "linux":
            return
        self._files, self._mappings, self._random = _open_files(), _shared_mappings(), random.getstate()
        self._on_child_exit = signal.getsignal(signal.SIGCHLD)
        for owner, name, effect in _WATCHED:
            original = getattr(owner, name)
            noting = self._noting(original, effect)
            # Like the built-in function that it stands for, it must not turn into a method if a class keeps it.
            setattr(owner, name, noting if isinstance(owner, type) else staticmethod(noting))
            self._replaced.append((owner, name, original, getattr(owner, name)))

    def _noting(self, original: Callable[..., Any], effect: str) -> Callable[..., Any]:
        def noting(*arguments: Any, **options: Any) -> Any:
            if self._replaced and not _is_harmless(effect, sys._getframe(1)):
                self._seen.append(effect)
            return original(*arguments, **options)

        return noting

    def unshareable(self) -> str:
        """Called after the import: what it did that rules a fork out, or an empty string."""
        if sys.platform != "linux":
            return "ran on a system whose libraries are not safe to fork"
        while self._replaced:
            owner, name, original, noting = self._replaced.pop()
            if getattr(owner, name) is noting:
                setattr(owner, name, original)
        if _open_files() != self._files:
            gc.collect()
        effects = {
            "started a thread": threading.active_count() > 1 or len(os.listdir("/proc/self/task")) > 1,
            "left a connection or file open": _open_files() != self._files,
            "started a process": _has_children() or signal.getsignal(signal.SIGCHLD) != self._on_child_exit,
            "mapped shared memory": _shared_mappings() != self._mappings,
            "set a timer": any(signal.getitimer(timer)[0] for timer in _TIMERS),
            _RANDOM: random.getstate() != self._random or "numpy.random" in sys.modules,
        }
        return next((effect for effect, happened in effects.items() if happened), "") or "".join(self._seen[:1])


def _is_harmless(effect: str, caller: FrameType) -> bool:
    if effect == _OWN_PID:
        return _minds_forks(caller.f_code.co_filename)
    # The first call of `tempfile.gettempdir` tries the folder out with a random name, and keeps nothing of it.
    return any(frame.f_code.co_name == "_get_default_tempdir" for frame, _ in traceback.walk_stack(caller))


def _minds_forks(path: str) -> bool:
    """Our code and the standard library keep no process id for later, except to notice a fork."""
    return path.startswith(_OUR_FOLDER) or (snapshot.is_installed(path) and "-packages" not in path)


def _open_files() -> set[str]:
    return {os.readlink(link) for link in Path("/proc/self/fd").iterdir() if link.is_symlink()}


def _shared_mappings() -> int:
    return Path("/proc/self/maps").read_bytes().count(b" rw-s ")


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
