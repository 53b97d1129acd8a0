"""The processors, memory and processes that this worker may use: the machine's, or its container's if that has less.

A container's limits are those of its control group and of every group above that one, in cgroup version 1 or 2.
"""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from executions import limits

# Memory that is left free, for what running steps have yet to allocate.
_RESERVE_SHARE, _LARGEST_RESERVE = 0.15, 1024 * limits.MB
_MEMORY_FILES = (
    ("memory.max", "memory.current"),
    ("memory.high", "memory.current"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes"),
)
MOST_SANDBOXES = 1000
_FILES_FOR_A_SANDBOX, _FILES_FOR_THE_REST = 7, 100
_TASKS_FOR_A_SANDBOX = 8


class Machine:
    def __init__(self, proc: Path = Path("/proc/self")) -> None:
        self._groups = list(_control_groups(proc))
        affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.cores: float = min([affinity, *filter(None, map(_cpu_quota, self._groups))])
        total = psutil.virtual_memory().total
        self._memory_limits = [
            (group / limit, group / used)
            for group in self._groups
            for limit, used in _MEMORY_FILES
            if (_number(group / limit) or total) < total
        ]
        self._most_available = 0
        self._task_limits = [group for group in self._groups if _number(group / "pids.max")]
        self.most_sandboxes = max(1, min(_sandbox_limits()))

    def spare_memory(self) -> tuple[int, int]:
        """The bytes that are free beyond the reserve, which can be negative, and that reserve."""
        host = psutil.virtual_memory()
        # Other programs may hold nearly all of the machine's memory, and the reserve must not be all that they leave.
        self._most_available = max(self._most_available, host.available)
        found = [(host.available, min(_reserve(host.total), self._most_available // 2))]
        for limit_file, used_file in self._memory_limits:
            if limit := _number(limit_file):
                found.append((limit - (_number(used_file) or 0) + _reclaimable(limit_file.parent), _reserve(limit)))
        return min((free - reserve, reserve) for free, reserve in found)

    def spare_tasks(self) -> float:
        """How many more processes and threads may be started, less a quarter of the limit for steps' own."""
        spare = [
            (_number(group / "pids.max") or float("inf")) * 0.75 - (_number(group / "pids.current") or 0)
            for group in self._task_limits
        ]
        return min(spare, default=float("inf"))

    def oom_kills(self) -> int:
        """How many processes of this worker's own group the kernel has killed for want of memory."""
        for group in self._groups:
            counts = _counts(group / "memory.events") or _counts(group / "memory.oom_control")
            if "oom_kill" in counts:
                return counts["oom_kill"]
        return 0


def _reserve(total: int) -> int:
    return min(int(total * _RESERVE_SHARE), _LARGEST_RESERVE)


def _sandbox_limits() -> Iterator[int]:
    yield MOST_SANDBOXES
    if (files := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) > 0:
        yield (files - _FILES_FOR_THE_REST) // _FILES_FOR_A_SANDBOX
    if (tasks := resource.getrlimit(resource.RLIMIT_NPROC)[0]) > 0:
        yield tasks // _TASKS_FOR_A_SANDBOX


def _control_groups(proc: Path) -> Iterator[Path]:
    paths: dict[str, Path] = {}
    for line in _text(proc / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), Path(path))  # version 2 names no controller
    for line in _text(proc / "mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        (root, mounted_at), (kind, *_, options) = map(Path, mount.split()[3:5]), filesystem.split()
        names = {"cgroup2": {""}, "cgroup": {"cpu", "memory", "pids"} & set(options.split(","))}.get(kind, set())
        if own := next((paths[name] for name in names if name in paths), None):
            # A container often has its own group mounted as the top.
            below = own.relative_to(root) if own.is_relative_to(root) else Path()
            yield from (mounted_at / level for level in (below, *below.parents))


def _cpu_quota(group: Path) -> float | None:
    version_1 = [_text(group / "cpu.cfs_quota_us").strip(), _text(group / "cpu.cfs_period_us")]
    quota, period = _text(group / "cpu.max").split() or version_1
    return int(quota) / int(period) if quota.isdecimal() else None


def _reclaimable(group: Path) -> int:
    """Cached files and directory entries count as used, but the kernel drops them before it runs out."""
    counts = _counts(group / "memory.stat")
    prefix = "total_" if "total_active_file" in counts else ""
    cached = counts.get(f"{prefix}active_file", 0) + counts.get(f"{prefix}inactive_file", 0)
    mapped = counts.get("total_mapped_file", counts.get("file_mapped", 0))
    return max(0, cached - mapped) + counts.get("slab_reclaimable", 0)


def _counts(path: Path) -> dict[str, int]:
    return {name: int(count) for name, count in map(str.split, _text(path).splitlines())}


def _number(path: Path) -> int | None:
    """None if the file is missing or says "max"."""
    text = _text(path).strip()
    return int(text) if text.isdecimal() else None


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
