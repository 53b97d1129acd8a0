"""The process that sandboxes are forked from. It has Django and the SDK loaded, and no thread, connection or user code.

It runs in a session of its own, so that it outlives a killed worker just long enough to kill that worker's sandboxes.
"""

import gc
import os
import signal
import socket
import struct
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection

import django

# A request is 0, sent with the sandbox's end of a pipe, to fork; or a sandbox's pid, to kill its process group.
# The reply is the new pid, or the exit code.
NUMBER = struct.Struct("i")


def main() -> None:
    control, shared_file = socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])
    control.set_inheritable(False)
    os.set_inheritable(shared_file, False)
    for ignored in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, lambda *_: None)
    django.setup()
    import_module("executions.worker.sandbox")
    import_module("executions.database.connections").configure_for_role()
    import_module("executions.models.encryption").preload()
    gc.freeze()  # so that collections in a sandbox do not copy the shared pages
    sandboxes: set[int] = set()
    try:
        with suppress(ConnectionError):
            _serve(control, sandboxes, shared_file)
    finally:
        for pid in sandboxes:
            kill_group(pid)


def _serve(control: socket.socket, sandboxes: set[int], shared_file: int) -> None:
    while True:
        request, descriptors, *_ = socket.recv_fds(control, NUMBER.size, 1)
        if not request:
            return
        (pid,) = NUMBER.unpack(request)
        if pid == 0:
            sandboxes.add(reply := _fork(control, descriptors[0], shared_file))
        else:
            # Not reaped until now, so the pid cannot have passed to another process.
            kill_group(pid)
            sandboxes.remove(pid)
            reply = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        control.sendall(NUMBER.pack(reply))


def _fork(control: socket.socket, descriptor: int, shared_file: int) -> int:
    if pid := os.fork():
        os.close(descriptor)
        with suppress(OSError):
            os.setpgid(pid, pid)
        return pid
    try:
        control.close()
        os.set_inheritable(descriptor, False)
        sys.modules["executions.worker.sandbox"].main(Connection(descriptor), shared_file)
    except (EOFError, ConnectionError):
        pass
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
