"""The outside world: a file that handlers append their effects to, and that the product knows nothing of."""

import json
import os
import threading
import time
from pathlib import Path
from uuid import UUID

VARIABLE = "FAULTS_LEDGER"


def write(context, step, **more):
    """From a handler. `context` is the one that the handler itself was given."""
    execution = UUID(context.lambda_context.log_stream_name)
    entry = {
        "execution": execution.hex,
        "invocation": (UUID(context.lambda_context.aws_request_id).int ^ execution.int) >> 32,
        "step": step,
        "nonce": os.urandom(6).hex(),
        "pid": os.getpid(),
        "at": time.time(),
        **more,
    }
    with open(os.environ[VARIABLE], "ab", buffering=0) as file:
        file.write(json.dumps(entry).encode() + b"\n")
    return entry


def is_open(gate):
    return Path(f"{os.environ[VARIABLE]}.{gate}").exists()


def wait_at(gate):
    """From a handler: go on when the test opens this gate."""
    while not is_open(gate):
        time.sleep(0.02)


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

    def open(self, gate):
        Path(f"{self.path}.{gate}").touch()

    def close(self, gate):
        Path(f"{self.path}.{gate}").unlink(missing_ok=True)
