"""The product as real processes."""

import os
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
from django.conf import settings

from executions.models import Process
from tests.support.database import database_url, empty_tables
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Product:
    """One `up`, `web`, `worker` or `scheduler`."""

    def __init__(self, command, arguments, environment, folder, port):
        self.command, self.port, self.url = command, port, f"http://127.0.0.1:{port}"
        self._log = folder / f"{command}-{os.urandom(3).hex()}.log"
        line = [sys.executable, ROOT / "manage.py", command, f"--port={port}", *arguments]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                line, env=environment, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def ready(self):
        def is_ready():
            assert self.process.poll() is None, self.output
            if self.command in ("worker", "scheduler"):
                return Process.objects.filter(pid=self.process.pid).exists()
            with suppress(OSError), urllib.request.urlopen(f"{self.url}/healthz", timeout=5):
                return self.command == "web" or "is running at" in self.output
            return False

        eventually(is_ready, 120, f"{self.command} to start")
        return self

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def kill(self):
        """SIGKILL for this one process. Returns once all that it started have died of that."""
        family = self.descendants()
        self.process.kill()
        self.process.wait()
        eventually(lambda: not any(map(alive, family)), what="its children to die")

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Launcher:
    """`launch("up", "--functions", path)`. The processes share the test's database, broker and secret key."""

    def __init__(self, folder):
        self.folder = folder
        self._started = []
        self.environment = os.environ | {
            "DJANGO_SETTINGS_MODULE": "durable_admin.settings",
            "DATABASE_URL": database_url(),
            "DURABLE_SECRET_KEY": settings.SECRET_KEY,
            "PYTHONPATH": str(ROOT),
        }

    def __call__(self, command, *arguments, environment=None, port=None, wait=True):
        product = Product(command, arguments, self.environment | (environment or {}), self.folder, port or free_port())
        self._started.append(product)
        return product.ready() if wait else product

    def command(self, *arguments, environment=None, **options):
        """Runs a short command to its end."""
        line = [sys.executable, ROOT / "manage.py", *arguments]
        variables = self.environment | (environment or {})
        return subprocess.run(
            line, env=variables, cwd=self.folder, capture_output=True, text=True, timeout=120, **options
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for product in self._started:
            if product.process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    for process in product.descendants():
                        process.resume()
                product.kill()
            print(f"--- {product.command}\n{product.output[-5000:]}")
        empty_tables()
