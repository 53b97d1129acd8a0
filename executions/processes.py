"""Starting another Python process of this product, and dying with the one that started us."""

import os
import resource
import subprocess
import sys
import threading
from typing import Any

from django.conf import settings

_LIFELINE = "DURABLE_LIFELINE"
_OPEN_FILES = 8192


def python(*arguments: str, environment: dict[str, str] | None = None, **options: Any) -> subprocess.Popen[bytes]:
    """With this process's settings and import path, wherever they came from."""
    inherited = {
        "DJANGO_SETTINGS_MODULE": settings.SETTINGS_MODULE or os.environ.get("DJANGO_SETTINGS_MODULE", ""),
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    # -P keeps the working folder off the front of the path, where a user's file could shadow a package.
    command = [sys.executable, "-P", "-u", *arguments]
    return subprocess.Popen(command, env=os.environ | inherited | (environment or {}), **options)


def role(*arguments: str) -> subprocess.Popen[bytes]:
    """A management command that exits when this process does, even by SIGKILL. Its standard input is the lifeline."""
    return python("-m", "django", *arguments, environment={_LIFELINE: "1"}, stdin=subprocess.PIPE)


def allow_many_files() -> None:
    """The usual soft limit, 1,024 or on macOS 256, is below what a busy web server or worker holds open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard) if hard > 0 else _OPEN_FILES, hard))


def supervised() -> bool:
    return _LIFELINE in os.environ


def watch_lifeline() -> None:
    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    if supervised():
        threading.Thread(target=watch, name="durable-lifeline", daemon=True).start()
