"""Setting up a sandbox's use of the database: the engine's goes through the worker, and the steps' is bounded."""

import socket
from functools import partial

from django.db import connections

from executions.database import relay
from executions.database.connections import EngineConnections
from executions.handlers import step_connections
from executions.worker.direct_connection import DirectWhenBusy

_LOCK_TIMEOUT_MS = 1000
_REQUESTS_AT_ONCE_IF_SHARED = 64


def connect(to_worker: socket.socket, *, shared: bool) -> EngineConnections:
    """Call it in the sandbox itself, after its last fork."""
    connections.close_all()  # any that the import opened: a step makes its own
    relay.attach(to_worker)
    step_connections.limit()
    relayed = partial(relay.create_connection, _LOCK_TIMEOUT_MS)
    return EngineConnections(_REQUESTS_AT_ONCE_IF_SHARED, relayed) if shared else DirectWhenBusy(relayed)
