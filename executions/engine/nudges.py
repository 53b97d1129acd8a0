"""Telling an invocation that someone else has written to its execution, in case it waits in place.

A nudge is a hint: it may be lost, and the worker also polls. On the worker's own machine it is one datagram. From
anywhere else it is a message in the worker's own queue.
"""

import hashlib
import socket
import struct
import sys
import tempfile
from functools import partial
from uuid import UUID

from django.db import transaction

from executions.engine import hints
from executions.engine.state import Change
from executions.models import Execution

# Its kind, an execution's id and revision, and a detail: the invocation's token to LISTEN, or the parent's id if ENDED.
MESSAGE = struct.Struct("c16si32s")
CHANGED = b"c"  # from a writer to the worker, and from there to the sandbox
LISTEN, FORGET = b"l", b"f"  # from a sandbox to its worker
ENDED = b"e"  # from a child's sandbox to its worker
LEAVE = b"x"  # from the worker: there is no room to wait in place

# Linux has socket names that need no file. The folder is read now, since a function's environment may name another.
_PREFIX = "\0" if sys.platform == "linux" else tempfile.gettempdir() + "/"


def address(owner: str) -> str:
    """Of the socket of a worker, by its id, or of a sandbox."""
    return f"{_PREFIX}durable-{hashlib.sha256(owner.encode()).hexdigest()[:24]}"


def message(kind: bytes, execution_id: UUID, revision: int = 0, detail: str = "") -> bytes:
    return MESSAGE.pack(kind, execution_id.bytes, revision, detail.encode())


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)


def after_write(change: Change) -> None:
    """For a change that the invocation in progress did not make itself."""
    execution = change.execution
    if execution.token and (execution.must_suspend or any(row.woke for row in change.operations.values())):
        transaction.on_commit(partial(_send, execution.worker, execution.id, execution.revision))


def _send(worker: str, execution_id: UUID, revision: int) -> None:
    if not _tell(worker, message(CHANGED, execution_id, revision)):
        hints.send("worker", worker.rpartition(":")[2])


def hand_over_end(child: Execution) -> bool:
    """Ask the worker that ran this child to tell its caller. False if that worker cannot be reached from here."""
    assert child.parent_id
    return _tell(child.worker, message(ENDED, child.id, child.revision, child.parent_id.hex))


def _tell(worker: str, datagram: bytes) -> bool:
    try:
        with new_socket() as sender:
            sender.sendto(datagram, socket.MSG_DONTWAIT, address(worker))
    except OSError:
        return False
    return True
