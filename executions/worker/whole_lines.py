"""Keeping what the threads of a shared sandbox print apart.

`print` writes each argument and the newline separately, so unbuffered lines of two executions would mix.
"""

import sys
import threading
from typing import Any, TextIO


class _Line:
    """What one thread has written since its last newline."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._begun = stream, ""

    def add(self, text: str) -> None:
        lines, newline, rest = text.rpartition("\n")
        if newline:
            begun, self._begun = self._begun, ""
            self._stream.write(f"{begun}{lines}\n")
        self._begun += rest

    def end(self) -> None:
        """With a newline, or another execution's output would continue it."""
        if self._begun:
            self.add("\n")

    __del__ = end  # when its thread ends


class WholeLines(threading.local):
    def __init__(self, stream: TextIO) -> None:
        self._stream, self._line = stream, _Line(stream)

    def write(self, text: str) -> int:
        self._line.add(text)
        return len(text)

    def flush(self) -> None:
        self._line.end()
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def install() -> None:
    sys.stdout, sys.stderr = WholeLines(sys.stdout), WholeLines(sys.stderr)


def flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
