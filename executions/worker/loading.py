"""What a process does between being forked from the fork server and running invocations: it imports one function.

If the import made nothing that processes must not share, the process then stays as that function's template, and the
sandboxes are forks of it. Otherwise it is a sandbox itself, and each of the others imports the function again.
"""

import gc
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from django.db import connections

from executions import conf
from executions.functions import sources
from executions.functions.registry import FunctionError, Registered, VersionId
from executions.functions.sources import Deployed, Source
from executions.handlers import closures, snapshot
from executions.worker import forking, sandbox, sharing, usage, warming
from executions.worker.import_effects import ImportEffects

Serve = Callable[[Connection, socket.socket], None]
_private_ends: list[Connection | socket.socket] = []


def main(pipe_end: socket.socket, channel: socket.socket, control: socket.socket, shared_file: int) -> None:
    """The first message is a source and a function version, or None to list the source's functions.

    It is answered by "found", by "unloadable", or by "loaded" with the sandbox's pid and what the import cost.
    """
    terminated = threading.Event()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    _offer_to_the_oom_killer(500)
    if numpy_random := sys.modules.get("numpy.random"):  # a host project imported it; `random` reseeds itself
        numpy_random.seed()
    snapshot.catch_up()
    pipe = Connection(pipe_end.detach())
    _keep_from_children(pipe, channel, control)
    source, version_id = pipe.recv()
    before, effects = usage.private_bytes(importer := os.getpid()), ImportEffects()
    try:
        if version_id is None:
            pipe.send(("found", _discover(source)))
            return
        function = _load(source, version_id)
    except FunctionError as error:
        pipe.send(("unloadable", str(error)))
        return
    connections.close_all()  # any that the import opened: a step makes its own
    unshareable, loaded = effects.unshareable(), usage.private_bytes(importer)
    if sharing.is_shared(function.spec):
        closures.leave_existing_alone()

    def serve(own_pipe: Connection, own_channel: socket.socket) -> None:
        control.close()
        _keep_from_children(own_pipe, own_channel)
        if own_pipe is pipe:
            pipe.send(("loaded", (importer, os.getpid()), unshareable, loaded, loaded - before))
        _, shared = own_pipe.recv()
        sandbox.serve(function, own_pipe, own_channel, shared_file, terminated, shared)

    if unshareable:
        serve(pipe, channel)
    else:
        terminated.clear()
        warming.read_code(function)
        _be_the_template(serve, pipe, channel, control)


def _be_the_template(serve: Serve, pipe: Connection, channel: socket.socket, control: socket.socket) -> None:
    """The first sandbox takes this process's place at the end of its pipe."""
    stream_name = f"sandbox-{os.getpid()}"
    on_sigterm = signal.signal(signal.SIGTERM, lambda *_: None)

    def start(own_pipe: Connection, own_channel: socket.socket) -> None:
        signal.signal(signal.SIGTERM, on_sigterm)
        _offer_to_the_oom_killer(1000)  # ahead of the template, whose death would take all of its sandboxes
        if os.environ.get("AWS_LAMBDA_LOG_STREAM_NAME") == stream_name:
            os.environ["AWS_LAMBDA_LOG_STREAM_NAME"] = f"sandbox-{os.getpid()}"
        serve(own_pipe, own_channel)

    _keep_from_children()
    gc.freeze()  # so that collections in a sandbox do not copy the shared pages
    forking.fork(start, pipe, channel)
    pipe.close()
    channel.close()
    forking.serve(control, lambda pipe_end, own_channel: start(Connection(pipe_end.detach()), own_channel))


def _discover(source: Source) -> list[Deployed]:
    snapshot.add(source.folders())
    snapshot.add_what_is_importable()
    found = [Deployed(function.spec, source, function.origin) for function in sources.load(source)]
    snapshot.add_what_is_importable()  # the import may have extended the path
    return found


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


def _offer_to_the_oom_killer(score: int) -> None:
    # Not through pathlib or a text file, whose code a new sandbox would have to copy from its template.
    with suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
        file.write(b"%d" % score)


def _keep_from_children(*ends: Connection | socket.socket) -> None:
    """Holding these open, a process that the user's code forks would hide this one's death from the worker."""
    _private_ends[:] = ends


def _in_a_child() -> None:
    if _private_ends:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    while _private_ends:
        _private_ends.pop().close()


os.register_at_fork(after_in_child=_in_a_child)
