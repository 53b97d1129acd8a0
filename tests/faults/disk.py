"""A disk that can be filled: a tmpfs where mounting is allowed, and otherwise a file-size limit on the processes."""

import os
import subprocess
from contextlib import contextmanager, suppress

import psutil

from tests.support.waiting import missing


class Disk:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def __enter__(self):
        mount = ["mount", "-t", "tmpfs", "-o", "size=1g,mode=700", "tmpfs", self.folder]
        self.mounted = subprocess.run(mount, capture_output=True).returncode == 0
        self.method = "a full tmpfs" if self.mounted else "a file-size limit"
        return self

    def __exit__(self, *_):
        if self.mounted:
            subprocess.run(["umount", "--lazy", self.folder], check=True)

    def full(self, processes, limit):
        """`processes()` lists those that write to it, and `limit` is the size that their files may not pass."""
        return self._filled() if self.mounted else self._limited(processes, limit)

    @contextmanager
    def _filled(self):
        ballast = self.folder / "ballast"
        with ballast.open("wb") as file:
            while free := os.statvfs(self.folder).f_bavail * os.statvfs(self.folder).f_frsize:
                with suppress(OSError):  # the product took some of it meanwhile
                    os.posix_fallocate(file.fileno(), ballast.stat().st_size, max(free // 8192, 1) * 4096)
        try:
            yield
        finally:
            ballast.unlink()

    @contextmanager
    def _limited(self, processes, limit):
        if not hasattr(psutil, "RLIMIT_FSIZE"):
            missing("a way to fill a disk")

        def set_limit(size):
            for process in processes():
                with suppress(psutil.NoSuchProcess):
                    process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

        set_limit(limit)
        try:
            yield
        finally:
            set_limit(psutil.RLIM_INFINITY)
