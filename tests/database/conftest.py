import socket

import pytest

from executions.database import clock, relay
from executions.database.connections import EngineConnections
from executions.worker.database_server import DatabaseServer


class Sandbox:
    """A sandbox's side of the channels, in the same process as the worker's."""

    def __init__(self):
        self.server = DatabaseServer()
        self._end, theirs = socket.socketpair()
        self.client = self.server.attach(theirs)
        relay.attach(self._end)
        self.database = EngineConnections(16, lambda: relay.create_connection(1000))

    def close(self):
        relay.detach()
        self._end.close()
        self.server.close()


@pytest.fixture
def sandbox(engine, monkeypatch):
    monkeypatch.setenv("DURABLE_STEP_CONNECTIONS", "2")
    monkeypatch.setattr(relay, "is_attached", lambda: False)  # the worker's own code would ask itself
    clock.now()
    monkeypatch.setattr(clock, "_RESYNC_SECONDS", float("inf"))  # and so the sandbox's could not ask for the time
    sandbox = Sandbox()
    engine.database.close()
    engine.database = sandbox.database
    yield sandbox
    sandbox.close()
