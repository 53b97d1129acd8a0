"""A socket between a sandbox and its worker, on which the sandbox makes one request at a time."""

import pickle
import socket
import struct
from typing import Any

from django.db import OperationalError

LENGTH = struct.Struct("!i")  # before each message, as multiprocessing's Connection has it
_FIRST_READ = 1 << 16


class Closed(OperationalError):
    """The other end has gone, or has been silent for too long. To a sandbox, that is a lost connection."""


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        end.settimeout(None)  # a handler may have set a default

    def send(self, message: Any) -> None:
        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        try:
            self.socket.sendall(LENGTH.pack(len(body)) + body)
        except OSError as error:
            raise Closed(f"The channel between the sandbox and its worker broke: {error}") from None

    def receive(self) -> Any:
        data = self._read(_FIRST_READ)
        while len(data) < LENGTH.size:
            data += self._read(_FIRST_READ)
        parts, missing = [data[LENGTH.size :]], LENGTH.size + LENGTH.unpack_from(data)[0] - len(data)
        while missing:
            parts.append(self._read(missing))
            missing -= len(parts[-1])
        return pickle.loads(b"".join(parts))

    def _read(self, most: int) -> bytes:
        try:
            if data := self.socket.recv(most):
                return data
        except OSError as error:
            raise Closed(f"The channel between the sandbox and its worker broke: {error}") from None
        raise Closed("The channel between the sandbox and its worker was closed.")

    def ask(self, *request: Any) -> Any:
        try:
            self.send(request)
            value, error, cause = self.receive()
        except BaseException:
            self.close()  # or the next request would be given this one's reply
            raise
        if error is not None:
            raise error from cause
        return value

    def reply(self, value: Any = None, error: BaseException | None = None) -> None:
        # Pickling drops an error's cause, which tells a busy database from an absent one.
        self.send((value, error, error and error.__cause__))

    def close(self) -> None:
        self.socket.close()
