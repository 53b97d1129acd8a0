"""Telling the database which functions and processes exist."""

import os
import secrets
import socket
from collections.abc import Iterable
from dataclasses import asdict, fields
from datetime import timedelta
from typing import Any

import psutil

from executions.engine import clock, sql
from executions.models import Function, FunctionVersion, Process
from executions.runtime.registry import Spec

_DECLARED = [field.name for field in fields(Spec) if field.name not in ("name", "version")]
_FORGET_AFTER = timedelta(minutes=10)


def publish(specs: Iterable[Spec]) -> None:
    now = clock.now()
    versions = []
    for spec in sorted(specs, key=lambda spec: spec.key):
        values = asdict(spec)
        versions.append(FunctionVersion(function_id=values.pop("name"), registered_at=now, **values))
    functions = [Function(name=name, modified_at=now) for name in sorted({row.function_id for row in versions})]
    with sql.atomic():
        Function.objects.bulk_create(functions, ignore_conflicts=True)
        FunctionVersion.objects.bulk_create(
            versions,
            update_conflicts=True,
            unique_fields=["function", "version"],
            update_fields=[*_DECLARED, "registered_at", "deployed"],
        )


def reconcile() -> None:
    """Mark which versions the live workers have, so that after a rollback new starts go to code that exists.

    A function that no live worker has is left as it was: its starts wait for one.
    """
    now = clock.now()
    Process.objects.filter(seen_at__lt=now - _FORGET_AFTER).delete()
    live = {key for keys in Process.objects.live(now).values_list("functions", flat=True) for key in keys}
    names = {key.partition(":")[0] for key in live}
    for row_id, name, version, deployed in FunctionVersion.objects.values_list("id", "function", "version", "deployed"):
        if name in names and deployed != (f"{name}:{version}" in live):
            FunctionVersion.objects.filter(id=row_id).update(deployed=not deployed)


class Presence:
    """This process's row, which its heartbeats keep live."""

    def __init__(self, role: str, **details: Any) -> None:
        host = socket.gethostname()
        self.id = f"{host[:60]}:{os.getpid()}:{secrets.token_hex(3)}"
        self._values = {"role": role, "host": host, "pid": os.getpid(), "started_at": clock.now(), **details}
        # A predecessor that was killed would otherwise count as live for some seconds more.
        neighbours = Process.objects.filter(host=host).values_list("id", "pid")
        Process.objects.filter(id__in=[row_id for row_id, pid in neighbours if not psutil.pid_exists(pid)]).delete()

    def beat(self, **state: Any) -> None:
        if not Process.objects.filter(id=self.id).update(seen_at=clock.now(), **state):
            Process.objects.create(id=self.id, seen_at=clock.now(), **self._values, **state)

    def leave(self) -> None:
        Process.objects.filter(id=self.id).delete()
