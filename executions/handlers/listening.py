"""A sandbox's end of the nudges: one socket and one thread for all of its invocations, from the first wait in place."""

import secrets
import socket
import threading
from collections.abc import Callable
from uuid import UUID

from executions.engine import nudges
from executions.models import Execution

# Given the execution's new revision, or None if the worker has no room for the invocation to wait. It must not block.
Listener = Callable[[int | None], None]

_listeners: dict[UUID, Listener] = {}
_lock = threading.Lock()
_socket: socket.socket | None = None


def listen(execution: Execution, listener: Listener) -> bool:
    """False if its worker takes no waiters, like the one that tests run in their own process."""
    _listeners[execution.id] = listener
    if not (sent := _tell_worker(nudges.LISTEN, execution)):
        del _listeners[execution.id]
    return sent


def forget(execution: Execution) -> None:
    if _listeners.pop(execution.id, None):
        _tell_worker(nudges.FORGET, execution)


def _tell_worker(kind: bytes, execution: Execution) -> bool:
    global _socket
    message = nudges.message(kind, execution.id, execution.revision, execution.token or "")
    try:
        with _lock:
            if _socket is None:
                _socket = _open()
        _socket.sendto(message, nudges.address(execution.worker))
    except OSError:
        return False
    return True


def _open() -> socket.socket:
    opened = nudges.new_socket()
    opened.bind(nudges.address(secrets.token_hex(16)))
    threading.Thread(target=_receive, args=[opened], name="durable-nudges", daemon=True).start()
    return opened


def _receive(source: socket.socket) -> None:
    while True:
        if len(message := source.recv(nudges.MESSAGE.size)) == nudges.MESSAGE.size:
            kind, raw_id, revision, _ = nudges.MESSAGE.unpack(message)
            if listener := _listeners.get(UUID(bytes=raw_id)):
                listener(revision if kind == nudges.CHANGED else None)
