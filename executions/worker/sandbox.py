"""Inside a sandbox: a process that holds one function's code and runs its invocations."""

import mmap
import socket
import threading
import time
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from executions.database.rows import build
from executions.engine import hints
from executions.functions.registry import Registered
from executions.models import Execution
from executions.worker import invoke, memory, sandbox_database, shared_sandbox

# "returned" keeps the worker from killing an invocation that is only writing its end. For one this young the message
# would take a twentieth of its time. It is left to `leases.renew`, which spares one that gave up its own token in time.
_YOUNG_SECONDS = 0.1


def serve(
    function: Registered,
    pipe: Connection,
    channel: socket.socket,
    shared_file: int,
    terminated: threading.Event,
    shared: bool,
) -> None:
    """The worker sends claimed executions. Each is answered by any number of hints, perhaps "returned", and "done"."""
    sending = threading.Lock()

    def send(*message: Any) -> None:
        with sending:
            pipe.send(message)

    flags = mmap.mmap(shared_file, 1, access=mmap.ACCESS_READ)

    def draining() -> bool:
        return bool(flags[0]) or terminated.is_set()

    if shared:
        shared_sandbox.prepare(function.handler)
    hints.route_to(lambda name, version: send("hint", name, version))
    database = sandbox_database.connect(channel, shared=shared)
    if shared:
        shared_sandbox.SharedSandbox(function.handler, database, send, draining, terminated).serve(pipe.recv)

    def on_return(token: str | None, began: float) -> None:
        if time.monotonic() - began > _YOUNG_SECONDS:
            send("returned", token)

    gauge = memory.Gauge()
    while True:
        _, (row,) = pipe.recv()
        claimed = build(Execution, row)
        invoke.run(claimed, function.handler, database, draining, partial(on_return, claimed.token, time.monotonic()))
        send("done", claimed.token, terminated.is_set(), gauge.left_over())
