"""The worker's end of a sandbox's pipe or channel. It never blocks, so a frozen sandbox holds up no other."""

import pickle
import socket
from typing import Any

from executions.database.channel import LENGTH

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
