"""Reading a container's limits, from files laid out as the kernel does."""

import os
from types import SimpleNamespace

import psutil
import pytest

from executions.limits import MB
from executions.worker.machine import Machine


@pytest.fixture(autouse=True)
def large_host(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=9000 * MB, available=8000 * MB))


def machine(folder, cgroup, mounts, files):
    mountinfo = "\n".join(f"3 2 0:1 {root} {folder / at} rw shared:1 - {kind}" for root, at, kind in mounts)
    for name, text in (files | {"cgroup": cgroup, "mountinfo": mountinfo}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    return Machine(folder)


def test_version_2_with_the_limits_on_a_group_above(tmp_path):
    found = machine(
        tmp_path,
        "0::/pod/worker",
        [("/", "fs", "cgroup2 cgroup2 rw")],
        {
            "fs/pod/worker/memory.max": "max",
            "fs/pod/worker/cpu.max": "max 100000",
            "fs/pod/worker/memory.events": "low 0\noom_kill 3",
            "fs/pod/memory.max": 200 * MB,
            "fs/pod/memory.current": 180 * MB,
            "fs/pod/memory.stat": f"active_file {30 * MB}\ninactive_file {40 * MB}\nfile_mapped {10 * MB}",
            "fs/pod/cpu.max": "50000 100000",
            "fs/pod/pids.max": 100,
            "fs/pod/pids.current": 60,
        },
    )
    assert (found.cores, found.spare_tasks(), found.oom_kills()) == (0.5, 15, 3)
    assert found.spare_memory() == (50 * MB, 30 * MB)


def test_a_container_that_is_full_of_cached_directory_entries_has_room(tmp_path):
    files = {"fs/memory.max": 200 * MB, "fs/memory.current": 200 * MB, "fs/memory.stat": f"slab_reclaimable {90 * MB}"}
    assert machine(tmp_path, "0::/", [("/", "fs", "cgroup2 cgroup2 rw")], files).spare_memory()[0] == 60 * MB


def test_half_of_what_other_programs_leave_can_be_used(tmp_path, monkeypatch):
    host = SimpleNamespace(total=9000 * MB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: host)
    found = Machine(tmp_path)
    for available, spare in ((900, 450), (400, -50), (5000, 3976)):
        host.available = available * MB
        assert found.spare_memory()[0] == spare * MB


def test_version_1_with_the_containers_group_mounted_as_the_top(tmp_path):
    found = machine(
        tmp_path,
        "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        [("/docker/abc", "memory", "cgroup cgroup rw,memory"), ("/docker/abc", "cpu", "cgroup cgroup rw,cpu,cpuacct")],
        {
            "memory/memory.limit_in_bytes": 200 * MB,
            "memory/memory.usage_in_bytes": 190 * MB,
            "memory/memory.stat": f"active_file 0\ntotal_active_file {5 * MB}\ntotal_mapped_file 0",
            "cpu/cpu.cfs_quota_us": 75000,
            "cpu/cpu.cfs_period_us": 100000,
        },
    )
    assert (found.cores, found.spare_memory()[0]) == (0.75, -15 * MB)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="Linux's processor affinity")
def test_without_limits_it_has_the_cores_that_it_may_run_on_and_the_hosts_memory(tmp_path):
    files = {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}
    found = machine(tmp_path, "1:cpu:/", [("/", "cpu", "cgroup cgroup rw,cpu")], files)
    assert (found.cores, found.spare_tasks()) == (len(os.sched_getaffinity(0)), float("inf"))
    assert found.spare_memory() == (6976 * MB, 1024 * MB)
