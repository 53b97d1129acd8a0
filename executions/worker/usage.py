"""What one process is doing, read cheaply enough to be asked of hundreds of sandboxes many times a second."""

import os
import sys
import time
from collections import defaultdict
from contextlib import suppress

import psutil

IS_LINUX = sys.platform == "linux"
_PAGE = os.sysconf("SC_PAGE_SIZE")


def cpu_seconds(pid: int) -> float:
    """Of all its threads. 0 if it is gone."""
    with suppress(OSError, psutil.Error):
        if IS_LINUX:
            return time.clock_gettime(~pid << 3 | 2)  # the id that clock_getcpuclockid(3) gives, which Python lacks
        return sum(psutil.Process(pid).cpu_times()[:2])
    return 0


def memory(pid: int) -> tuple[int, int]:
    """Its resident bytes: all of them, and those that no file backs."""
    with suppress(OSError, psutil.Error):
        if not IS_LINUX:
            return (rss := psutil.Process(pid).memory_info().rss), rss
        _, resident, from_files = map(int, _read(f"/proc/{pid}/statm").split()[:3])
        return resident * _PAGE, (resident - from_files) * _PAGE
    return 0, 0


def private_bytes(pid: int) -> int:
    return memory(pid)[1]


def is_stopped(pid: int) -> bool:
    with suppress(OSError, psutil.Error):
        if IS_LINUX:
            return _state(f"/proc/{pid}") == b"T"
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


def is_runnable(pid: int) -> bool:
    """Whether one of its threads is computing, or would be if a core were free. Only Linux tells."""
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task")[::-1]:
            with suppress(OSError):
                if _state(f"/proc/{pid}/task/{thread}") == b"R":
                    return True
    return False


def subprocesses() -> dict[int, list[int]]:
    """By process group, its members other than the leader. Each sandbox leads a group."""
    members = defaultdict(list)
    for pid in psutil.pids():
        try:
            if (group := os.getpgid(pid)) != pid:
                members[group].append(pid)
        except OSError:
            continue
    return members


def _state(folder: str) -> bytes:
    return _read(f"{folder}/stat").rpartition(b") ")[2][:1]


def _read(path: str) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, 512)
    finally:
        os.close(file)
