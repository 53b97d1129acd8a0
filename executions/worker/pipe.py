"""The worker's end of a sandbox's pipe or channel. It never blocks, so a frozen sandbox holds up no other."""

import pickle
import selectors
import socket
from contextlib import suppress
from typing import Any, Generic, TypeVar

from executions.database.channel import LENGTH

T = TypeVar("T")
_READ_BYTES = 65536


class Pipe:
    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self.socket = end
        self.unsent = bytearray()
        self.is_closed = False  # by the other end
        self._unread = bytearray()

    def send(self, *message: Any) -> None:
        data = pickle.dumps(message)
        self.unsent += LENGTH.pack(len(data)) + data
        self.flush()

    def flush(self) -> None:
        try:
            del self.unsent[: self.socket.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.unsent.clear()  # it may have said why it is gone, and reading finds that out

    def receive(self) -> list[tuple[Any, ...]]:
        """The whole messages that have arrived."""
        try:
            while len(data := self.socket.recv(_READ_BYTES)) == _READ_BYTES:
                self._unread += data
            self._unread += data
            self.is_closed = not data
        except BlockingIOError:
            pass
        except OSError:
            self.is_closed = True
        messages = []
        while len(self._unread) >= LENGTH.size:
            if len(self._unread) < (end := LENGTH.size + LENGTH.unpack_from(self._unread)[0]):
                break
            data = bytes(self._unread[LENGTH.size : end])
            del self._unread[:end]
            messages.append(pickle.loads(data))
        return messages


class Pipes(Generic[T]):
    """Pipes that one thread waits on, each with what it leads to."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._bell, self._ringing = socket.socketpair()
        self._bell.setblocking(False)
        self._selector.register(self._ringing, selectors.EVENT_READ)

    def add(self, pipe: Pipe, owner: T) -> None:
        self._selector.register(pipe.socket, selectors.EVENT_READ, owner)

    def remove(self, pipe: Pipe) -> None:
        self._selector.unregister(pipe.socket)

    def owners(self) -> list[T]:
        return [key.data for key in list(self._selector.get_map().values()) if key.data]

    def wait(self, timeout: float | None) -> list[T]:
        """Of the pipes that have something to read, or room for what is unsent."""
        ready = [key.data for key, _ in self._selector.select(timeout)]
        if None in ready:
            ready.remove(None)
            self._ringing.recv(4096)
        return ready

    def interrupt(self) -> None:
        with suppress(OSError):
            self._bell.send(b".")

    def finish_sending(self, pipe: Pipe) -> None:
        """Send what it has room for. While anything is left, `wait` reports when it has room again."""
        if pipe.unsent:
            pipe.flush()
        key, wanted = self._selector.get_key(pipe.socket), selectors.EVENT_WRITE if pipe.unsent else 0
        if key.events != selectors.EVENT_READ | wanted:
            self._selector.modify(pipe.socket, selectors.EVENT_READ | wanted, key.data)

    def close(self) -> None:
        for each in (self._selector, self._bell, self._ringing):
            each.close()
