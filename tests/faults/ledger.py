"""The outside world: a file that handlers append their effects to, and that the product knows nothing of."""

import json
import threading
from pathlib import Path
from uuid import UUID

from tests.faults.effects import VARIABLE
from tests.support.waiting import eventually


class Ledger:
    def __init__(self, folder):
        self.path = folder / "ledger"
        self.path.touch()
        self.environment = {VARIABLE: str(self.path)}
        self._entries, self._read, self._lock = [], 0, threading.Lock()

    def entries(self, start=0):
        with self._lock, self.path.open("rb") as file:
            file.seek(self._read)
            whole_lines = b"".join(file.read().rpartition(b"\n")[:2])
            self._read += len(whole_lines)
            self._entries += map(json.loads, whole_lines.splitlines())
            return self._entries[start:]

    def runs(self, step, execution=None):
        wanted = execution and UUID(str(execution)).hex
        return [entry for entry in self.entries() if entry["step"] == step and wanted in (None, entry["execution"])]

    def await_run(self, step, execution=None, number=1):
        eventually(lambda: len(self.runs(step, execution)) >= number, 120, f"run {number} of {step!r}")
        return self.runs(step, execution)[number - 1]

    def steps(self, execution):
        return [entry["step"] for entry in self.entries() if entry["execution"] == UUID(str(execution)).hex]

    def open(self, gate):
        Path(f"{self.path}.{gate}").touch()

    def close(self, gate):
        Path(f"{self.path}.{gate}").unlink(missing_ok=True)
