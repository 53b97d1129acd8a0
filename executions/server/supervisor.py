"""`up`: running the roles as child processes, restarting any that dies, and stopping them together."""

import logging
import subprocess
import threading
import time
from collections.abc import Callable

from executions import processes

logger = logging.getLogger(__name__)
_RESTART_SECONDS = 1


class Supervisor:
    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._arguments: dict[str, list[str]] = {}
        self._started_at: dict[str, float] = {}
        self.children: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, role: str, arguments: list[str]) -> None:
        if (old := self.children.get(role)) and old.stdin:
            old.stdin.close()  # whatever it left behind goes too
        self._arguments[role], self._started_at[role] = arguments, time.monotonic()
        self.children[role] = processes.role(role, *arguments)

    def wait_until(self, role: str, ready: Callable[[], bool]) -> bool:
        """False if the role exits first, or we are told to stop."""
        while not ready():
            if self.children[role].poll() is not None or self._stop.is_set():
                return False
            time.sleep(0.03)
        return True

    def keep_running(self) -> None:
        while not self._stop.is_set():
            time.sleep(0.2)
            for role, child in list(self.children.items()):
                rested = time.monotonic() - self._started_at[role] > _RESTART_SECONDS
                if child.poll() is not None and rested and not self._stop.is_set():
                    if child.returncode:
                        logger.warning("The %s exited with status %d; starting it again", role, child.returncode)
                    self.start(role, self._arguments[role])

    def shut_down(self) -> None:
        for child in self.children.values():
            child.terminate()
        for child in self.children.values():
            child.wait()
