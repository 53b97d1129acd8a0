"""Both ends of the socket over which a worker has sandboxes forked and killed, by the fork server or by a template."""

import ctypes
import os
import select
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

# A request is 0, sent with the sandbox's sockets, to fork; or a sandbox's pid, to kill its process group.
# The reply is the new pid or a negated errno; or the exit code.
_NUMBER = struct.Struct("i")
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


class Parent:
    """The worker's end, for one thread at a time."""

    def __init__(self, pid: int, control: socket.socket) -> None:
        self.pid, self.control = pid, control
        self.is_lost = False

    def fork(self, ends: Sequence[socket.socket]) -> int:
        if (reply := self._ask(0, [end.fileno() for end in ends])) < 0:
            raise OSError(-reply, os.strerror(-reply))
        return reply

    def kill(self, pid: int) -> int | None:
        """Kill a child with all that it started. Returns its exit code, or None if it died with this parent."""
        with suppress(ConnectionError):
            return self._ask(pid, [])
        kill_group(pid)
        return None

    def is_gone(self) -> bool:
        """Any thread may ask this."""
        hung_up = select.poll()
        with suppress(ValueError):  # it has been closed
            hung_up.register(self.control, select.POLLHUP)
        return self.is_lost or bool(hung_up.poll(0))

    def close(self) -> None:
        self.is_lost = True
        self.control.close()

    def _ask(self, pid: int, descriptors: list[int]) -> int:
        reply = b""
        with suppress(OSError):
            socket.send_fds(self.control, [_NUMBER.pack(pid)], descriptors)
            reply = self.control.recv(_NUMBER.size)
        if not reply:
            self.close()
            raise ConnectionError("The process that forks sandboxes has exited.")
        return _NUMBER.unpack(reply)[0]


def serve(control: socket.socket, child: Callable[..., None]) -> None:
    """Until the worker's end is closed. Each new process calls `child` with its sockets."""

    def start(descriptors: list[int]) -> None:
        control.close()
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        child(*(socket.socket(fileno=descriptor) for descriptor in descriptors))

    with suppress(ConnectionError):
        while True:
            request, descriptors, *_ = socket.recv_fds(control, _NUMBER.size, 3)
            if not request:
                return
            (pid,) = _NUMBER.unpack(request)
            if pid:
                # Not reaped until now, so the pid cannot have passed to another process.
                kill_group(pid)
                reply = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            else:
                try:
                    reply = fork(start, descriptors)
                except OSError as error:
                    reply = -(error.errno or 1)
            for descriptor in descriptors:
                os.close(descriptor)
            control.sendall(_NUMBER.pack(reply))


def fork(child: Callable[..., None], *arguments: object) -> int:
    """The child leads a process group of its own, and dies with this process."""
    if not (pid := os.fork()):
        _be_the_child(child, arguments)
    with suppress(OSError):
        os.setpgid(pid, pid)
    return pid


def _be_the_child(child: Callable[..., None], arguments: Sequence[object]) -> NoReturn:
    try:
        os.setpgid(0, 0)
        if _prctl:
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        child(*arguments)
    except (EOFError, ConnectionError):
        pass
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
