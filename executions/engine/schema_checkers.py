"""The processes in which values are checked against a JSON Schema. `formats/schema_check.py` says why they exist."""

import atexit
import json
import os
import subprocess
import threading
from contextlib import suppress
from typing import Any

from executions import processes
from executions.errors import Refused
from executions.formats import payloads, schema_messages

_AT_ONCE = 2
_WAIT_SECONDS = 10
_turns = threading.BoundedSemaphore(_AT_ONCE)
# Starting one costs a hundred times as much as an ordinary check. Each exits when its input is closed.
_idle: list[subprocess.Popen[bytes]] = []


class Busy(Refused):
    http_status = 429
    lambda_name = "TooManyRequestsException"


def problems(schema: Any, value: Any) -> dict[str, str]:
    """What is wrong with the value, by top-level field; "" stands for the whole value. Empty if it matches."""
    question = payloads.dump([schema, value]).encode(errors="surrogatepass") + b"\n"
    if not _turns.acquire(timeout=_WAIT_SECONDS):
        raise Busy("The server is busy checking other answers. Send this one again.")
    try:
        return _ask(question)
    finally:
        _turns.release()


def _ask(question: bytes) -> dict[str, str]:
    checker = _take()
    assert checker.stdin is not None
    assert checker.stdout is not None
    checker.stdin.write(question)
    checker.stdin.flush()
    if reply := checker.stdout.readline():
        _idle.append(checker)
        return json.loads(reply)
    checker.communicate()
    if checker.returncode >= 0:
        raise RuntimeError(f"The process that checks answers exited with status {checker.returncode}.")
    return {"": schema_messages.TOO_SLOW}


def _take() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while (checker := _idle.pop()).poll() is not None:
            checker.communicate()
        return checker
    return processes.python(
        "-m",
        "executions.formats.schema_check",
        environment={"DJANGO_SETTINGS_MODULE": ""},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for the server, which closes the input as it ends
    )


def _forget() -> None:
    """A forked process must not use its parent's checkers: each would read the other's answers."""
    global _turns
    _turns = threading.BoundedSemaphore(_AT_ONCE)
    while _idle:
        with _idle.pop():  # closes this process's copies of the pipes
            pass


os.register_at_fork(after_in_child=_forget)


@atexit.register
def _close() -> None:
    while _idle:
        with _idle.pop() as checker:
            checker.kill()
