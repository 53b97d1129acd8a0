"""A whole installation with a database and broker of its own, seen from outside: by HTTP, and by reading its tables."""

import http.client
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from uuid import UUID

import psutil
import psycopg

from tests.faults.disk import Disk
from tests.faults.ledger import Ledger
from tests.support.product import ROOT, Product, free_port
from tests.support.servers import Postgres, Redis
from tests.support.waiting import eventually

EMBEDDED, PRODUCTION = "embedded", "production"
UNREACHABLE = (psycopg.OperationalError, sqlite3.OperationalError)


def this_set_up():
    return PRODUCTION if os.environ.get("DATABASE_URL") else EMBEDDED


def clean_environment():
    ours = ("DURABLE_", "DATABASE_URL", "REDIS_URL", "DJANGO_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {"PYTHONPATH": str(ROOT)}


def request(port, token, method, path, body=None):
    """(status, reply) from the admin API. The status is None if no answer came, and the action may have happened."""
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request(method, f"/api/v1{path}", None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read()
    except (OSError, http.client.HTTPException):
        return None, None
    return response.status, json.loads(text) if text.startswith(b"{") else text


class Site:
    def __init__(self, folder, set_up, functions="tests.faults.workflows", workers=2, environment=None):
        self.folder, self.set_up, self.port, self.ledger = folder, set_up, free_port(), Ledger(folder)
        self.workers = [f"worker-{number}" for number in range(1, workers + 1)]
        self.running, self._functions = {}, functions
        self.environment = clean_environment() | self.ledger.environment | (environment or {})
        self.environment |= {"DJANGO_SETTINGS_MODULE": "tests.faults.settings", "DURABLE_DATA_DIR": f"{folder}/data"}

    def __enter__(self):
        with ExitStack() as stack:
            if "DATABASE_URL" in self.environment:
                pass  # the test has brought a database of its own
            elif self.set_up == PRODUCTION:
                self.postgres = stack.enter_context(Postgres("-c", "max_connections=300"))
                self.redis = stack.enter_context(Redis())
                self.environment |= {"DATABASE_URL": self.postgres.url, "REDIS_URL": self.redis.url}
            else:
                self.disk = stack.enter_context(Disk(self.folder / "data"))
            stack.callback(self.kill_all)
            self.token = json.loads(self.command("create_key", "driver", "--role", "admin"))["token"]
            self.start_all()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def command(self, *arguments):
        line = [sys.executable, ROOT / "manage.py", *arguments]
        done = subprocess.run(line, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start_all(self):
        names = [*self.workers, "scheduler", "web"]
        for name in names:
            self._launch(name)
        for name in names:
            self._await(name)

    def start(self, name):
        self._launch(name)
        self._await(name)

    def _launch(self, name):
        role = name.partition("-")[0]
        arguments = ["--functions", self._functions] if role == "worker" else []
        self.running[name] = Product(role, arguments, self.environment, self.folder, self.port)

    def _await(self, name):
        def is_ready():
            product = self.running[name]
            if " ready" in product.output or (name == "web" and self.call("GET", "/nothing")[0]):
                return True
            if product.process.poll() is not None:
                # It could not start, as during an outage of the database. Compose would start it again too.
                self._launch(name)
            return False

        try:
            eventually(is_ready, 300)
        except AssertionError:
            raise AssertionError(f"{name} did not start:\n{self.running[name].output}") from None

    def family(self, name):
        with suppress(psutil.NoSuchProcess, KeyError):
            product = self.running[name]
            return [psutil.Process(product.process.pid), *product.descendants()]
        return []

    def owner(self, entry):
        """The worker whose sandbox wrote this ledger entry."""
        return next(name for name in self.workers if entry["pid"] in [process.pid for process in self.family(name)])

    def kill(self, name):
        """SIGKILL for the process and all that it started, as when its machine is lost."""
        signal_all(self.family(name), "kill")
        self.running.pop(name).process.wait()

    def kill_all(self):
        for name in list(self.running):
            self.kill(name)

    def disk_full(self):
        # SQLite would go on for a while in the space that its log already has.
        with suppress(sqlite3.OperationalError):
            self.query("PRAGMA wal_checkpoint(TRUNCATE)")
        return self.disk.full(lambda: [process for name in list(self.running) for process in self.family(name)], 65536)

    def call(self, method, path, body=None):
        return request(self.port, self.token, method, path, body)

    def retry_on_outage(self, method, path, body=None):
        """As a client with retries would: until the answer is neither missing nor "unavailable"."""
        deadline = time.monotonic() + 300
        while (answer := self.call(method, path, body))[0] in (None, 503) and time.monotonic() < deadline:
            time.sleep(0.2)
        return answer

    def begin(self, function, event):
        status, execution = self.retry_on_outage("POST", f"/functions/{function}/executions", {"input": event})
        assert status == 201, execution
        return UUID(execution["id"]).hex

    def ended(self, execution_id):
        def look():
            status, execution = self.retry_on_outage("GET", f"/executions/{execution_id}")
            assert status == 200, execution
            return execution["status"] != "RUNNING" and execution

        return eventually(look, 120, f"execution {execution_id} to end")

    @contextmanager
    def _database(self):
        if self.set_up == PRODUCTION:
            with psycopg.connect(self.environment["DATABASE_URL"], autocommit=True) as connection:
                yield connection
        else:
            file = Path(self.environment["DURABLE_DATA_DIR"], "durable.sqlite3")
            with closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as connection:
                yield connection

    def query(self, statement, *parameters):
        """Rows as dictionaries, with ids as hex on both databases."""
        if self.set_up == EMBEDDED:
            statement = statement.replace("%s", "?")
            parameters = [f"{value:%F %T.%f}" if isinstance(value, datetime) else value for value in parameters]
        with self._database() as connection:
            cursor = connection.execute(statement, parameters)
            names = [column[0] for column in cursor.description or ()]
            return [dict(zip(names, map(_plain, row), strict=True)) for row in (cursor if names else ())]


def _plain(value):
    return value.hex if isinstance(value, UUID) else value


def signal_all(processes, verb):
    """`verb` is kill, suspend or resume."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            getattr(process, verb)()
