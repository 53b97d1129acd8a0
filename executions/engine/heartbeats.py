"""The row by which a worker or scheduler shows that it is alive."""

import os
import secrets
import socket
from typing import Any

import psutil

from executions.database import clock
from executions.models import Process, encryption


class Heartbeat:
    """This process's row, which its heartbeats keep live."""

    def __init__(self, role: str, **details: Any) -> None:
        host = socket.gethostname()
        self.id = f"{host[:60]}:{os.getpid()}:{secrets.token_hex(3)}"
        self._values = {"role": role, "host": host, "pid": os.getpid(), "started_at": clock.now(), **details}
        self._values["encryption_keys"] = ",".join(encryption.keys())
        # A predecessor that was killed would otherwise count as live for some seconds more.
        neighbours = Process.objects.filter(host=host).values_list("id", "pid")
        Process.objects.filter(id__in=[row_id for row_id, pid in neighbours if not psutil.pid_exists(pid)]).delete()

    def beat(self, **state: Any) -> None:
        if not Process.objects.filter(id=self.id).update(seen_at=clock.now(), **state):
            Process.objects.create(id=self.id, seen_at=clock.now(), **self._values, **state)

    def leave(self) -> None:
        Process.objects.filter(id=self.id).delete()
