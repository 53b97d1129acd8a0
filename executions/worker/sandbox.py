"""Inside a sandbox: a process that holds one function's code and runs its invocations."""

import ctypes
import mmap
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from django.db import connections

from executions import conf
from executions.database.connections import EngineConnections
from executions.database.rows import build
from executions.engine import hints
from executions.functions import sources
from executions.functions.registry import FunctionError, Registered, VersionId
from executions.functions.sources import Deployed, Source
from executions.handlers import step_connections
from executions.models import Execution
from executions.worker import invoke, memory, sandbox_database, shared_sandbox

_PR_SET_PDEATHSIG = 1


def serve(
    function: Registered,
    pipe: Connection,
    channel: socket.socket,
    shared_file: int,
    terminated: threading.Event,
    shared: bool,
) -> None:
    """The worker sends claimed executions. Each is answered by any number of hints, "returned" and then "done"."""
    sending = threading.Lock()

    def send(*message: Any) -> None:
        with sending:
            pipe.send(message)

    flags = mmap.mmap(shared_file, 1, access=mmap.ACCESS_READ)

    def draining() -> bool:
        return bool(flags[0]) or terminated.is_set()

    if shared:
        shared_sandbox.prepare()
    hints.route_to(lambda name, version: send("hint", name, version))
    database = sandbox_database.connect(channel, shared=shared)
    if shared:
        shared_sandbox.SharedSandbox(function.handler, database, send, draining, terminated).serve(pipe.recv)
    gauge = memory.Gauge()
    while True:
        _, (row,) = pipe.recv()
        claimed = build(Execution, row)
        invoke.run(claimed, function.handler, database, draining, partial(send, "returned", claimed.token))
        send("done", claimed.token, terminated.is_set(), gauge.left_over())


def main(pipe: Connection, shared_file: int) -> None:
    """The first message is a source and a function version, or None to list the source's functions.

    Each later one is a claimed execution, answered by any number of hints, "returned" and then "done".
    """
    terminated = threading.Event()
    _isolate(pipe, terminated)
    source, version_id = pipe.recv()
    try:
        if version_id is None:
            pipe.send(("found", [Deployed(found.spec, source, found.origin) for found in sources.load(source)]))
            return
        function = _load(source, version_id)
    except FunctionError as error:
        pipe.send(("unloadable", str(error)))
        return

    sending = threading.Lock()

    def send(*message: Any) -> None:
        with sending:
            pipe.send(message)

    flags = mmap.mmap(shared_file, 1, access=mmap.ACCESS_READ)

    def draining() -> bool:
        return bool(flags[0]) or terminated.is_set()

    hints.route_to(lambda name, version: send("hint", name, version))
    step_connections.limit(shared_file, conf.number("DURABLE_STEP_CONNECTIONS", 20))
    connections.close_all()  # any that the import opened: a step makes its own
    database = EngineConnections(1)
    gauge = memory.Gauge()
    while True:
        claimed = build(Execution, pipe.recv())
        invoke.run(claimed, function.handler, database, draining, lambda: send("returned"))
        send("done", terminated.is_set(), gauge.left_over())


def _load(source: Source, version_id: VersionId) -> Registered:
    name, version = version_id
    os.environ.update(
        AWS_LAMBDA_FUNCTION_NAME=name,
        AWS_LAMBDA_FUNCTION_VERSION=version,
        AWS_LAMBDA_FUNCTION_MEMORY_SIZE=str(conf.sandbox_memory_mb()),
        AWS_LAMBDA_LOG_GROUP_NAME=f"/aws/lambda/{name}",
    )
    for function in sources.load(source):
        if function.spec.version_id == version_id:
            return function
    raise FunctionError(f"{source} no longer registers version {version} of {name!r}. Restart the worker.")


def _isolate(pipe: Connection, terminated: threading.Event) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    if sys.platform == "linux":
        # The fork server kills its sandboxes when the worker dies. This covers the fork server's own death.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("500")

    def in_a_steps_child() -> None:
        # Holding the pipe open, it would hide this sandbox's death from the worker.
        pipe.close()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    os.register_at_fork(after_in_child=in_a_steps_child)
