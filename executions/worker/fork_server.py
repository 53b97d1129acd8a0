"""The process that sandboxes are forked from. It has Django and the SDK loaded, and no thread, connection or handler.

It runs in a session of its own, so that it outlives a killed worker just long enough to kill that worker's sandboxes.
"""

import gc
import os
import signal
import socket
import sys
from contextlib import suppress
from functools import partial
from importlib import import_module

import django
import psutil

from executions.handlers import snapshot
from executions.worker import forking


def main() -> None:
    control_file, shared_file, *snapshot_files = descriptors = [*map(int, sys.argv[1:])]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    for ignored in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, lambda *_: None)
    # Before Django is set up, which imports a host project's settings and models.
    for file in snapshot_files:
        snapshot.use(file)
    django.setup()
    loading = import_module("executions.worker.loading")
    import_module("executions.database.connections").configure_for_role()
    import_module("executions.models.encryption").preload()
    import_module("executions.tracing.providers").preload()
    import_module("executions.worker.warming").load_lazy_parts()
    gc.freeze()  # so that collections in a sandbox do not copy the shared pages
    try:
        forking.serve(socket.socket(fileno=control_file), partial(loading.main, shared_file=shared_file))
    finally:
        _kill_the_session()


def _kill_the_session() -> None:
    for pid in psutil.pids():
        with suppress(OSError):
            if os.getsid(pid) == os.getpid() != (group := os.getpgid(pid)):
                forking.kill_group(group)


if __name__ == "__main__":
    main()
