"""Private PostgreSQL, PgBouncer and Redis servers on loopback, for tests that restart, freeze or flush them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg
import redis
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from tests.support.product import free_port
from tests.support.waiting import eventually, missing


def postgres_program(name):
    """Debian keeps the server's programs off the PATH."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = shutil.which("initdb") or (installed and installed[-1]) or missing("PostgreSQL's server programs")
    return Path(initdb).resolve().with_name(name)


class _Server:
    process = None

    def __enter__(self):
        return self.start()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.line, cwd=self.folder, stdout=log, stderr=log, **self.identity)

        def is_up():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return self.answers()

        eventually(is_up, 120, f"{self.line[0]} to start")
        return self

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def stop(self, how):
        self.process.send_signal(how)
        self.process.wait(120)

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.stop(self.CRASH)
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(_Server):
    SHUT_DOWN, CRASH = signal.SIGINT, signal.SIGQUIT

    def __init__(self, *options, user="durable", password="unused"):
        initdb, server = postgres_program("initdb"), postgres_program("postgres")
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="durable-postgres-")), free_port()
        self._origin = f"postgres://{user}:{password}@127.0.0.1:{self.port}"
        self.url = f"{self._origin}/postgres"
        self.identity = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
        (self.folder / "password").write_text(password)
        if self.identity:
            shutil.chown(self.folder, "nobody")
            shutil.chown(self.folder / "password", "nobody")
        setup = ["data", "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=scram-sha-256", "--pwfile=password"]
        subprocess.run(
            [initdb, *setup, f"--username={user}"], cwd=self.folder, check=True, capture_output=True, **self.identity
        )
        self.line = [server, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", *options]

    def run(self, *statements):
        """Returns the last one's rows."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursors = [connection.execute(statement) for statement in statements]
            return cursors[-1].fetchall() if cursors[-1].description else None

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True
        return False

    def create_database(self, name):
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f'CREATE DATABASE "{name}"')
        return f"{self._origin}/{name}"


class Standby(Postgres):
    """A read-only copy that follows its primary until `SELECT pg_promote()`."""

    def __init__(self, primary):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="durable-standby-")), free_port()
        self.identity, self.url = primary.identity, primary.url.replace(f":{primary.port}/", f":{self.port}/")
        if self.identity:
            shutil.chown(self.folder, "nobody")
        copy = [postgres_program("pg_basebackup"), "-D", "data", "-R", "--no-sync", "-c", "fast", "-d", primary.url]
        subprocess.run(copy, cwd=self.folder, check=True, capture_output=True, **self.identity)
        self.line = [postgres_program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]


class PgBouncer(_Server):
    """In front of the database at `url`. `urls` has the address of a pool in each mode."""

    CRASH = signal.SIGKILL

    def __init__(self, url, *settings):
        server = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or missing("pgbouncer")
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="durable-pgbouncer-")), free_port()
        self.identity = {"user": "nobody"} if os.geteuid() == 0 else {}
        modes = ("session", "transaction", "statement")
        self.urls = {mode: f"postgres://anyone@127.0.0.1:{self.port}/{mode}" for mode in modes}
        pools = [f"{mode} = {make_conninfo(**conninfo_to_dict(url))} pool_mode={mode}" for mode in modes]
        own = ["listen_addr = 127.0.0.1", f"listen_port = {self.port}", "unix_socket_dir =", "auth_type = any"]
        (self.folder / "pgbouncer.ini").write_text("\n".join(["[databases]", *pools, "[pgbouncer]", *own, *settings]))
        self.folder.chmod(0o755)
        self.line = [server, "pgbouncer.ini"]


class Redis(_Server):
    SHUT_DOWN, CRASH = signal.SIGTERM, signal.SIGKILL
    identity = {}

    def __init__(self, *options):
        server = shutil.which("redis-server") or missing("redis-server")
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="durable-redis-")), free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.line = [server, *(options or ("--save", "")), "--bind", "127.0.0.1", "--port", str(self.port)]

    def command(self, *words):
        with redis.Redis.from_url(self.url) as client:
            return client.execute_command(*words)
