"""The production web server."""

import logging
import threading
import time
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication

from executions import conf, processes

# Threads start as needed. A caller who waits for a result holds one, but no database connection.
THREADS = 600
_SWEEP_SECONDS = 1


class _Server(BaseApplication):
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        get_resolver().url_patterns  # noqa: B018  (imports every interface now, not in the first request)
        return get_wsgi_application()


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def serve(host: str, port: int) -> None:
    settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, address(host, port).rpartition(":")[0]]
    processes.allow_many_files()
    connections.close_all()
    if connection.vendor == "postgresql":
        size = conf.number("DURABLE_WEB_CONNECTIONS", 12)
        connection.settings_dict.update(CONN_MAX_AGE=0, CONN_HEALTH_CHECKS=True)
        # Left to itself the pool backs off for minutes while reconnecting, and stays empty after the database is back.
        pool = {"min_size": 1, "max_size": size, "timeout": 10, "reconnect_timeout": 1}
        connection.settings_dict["OPTIONS"].setdefault("pool", pool)
    else:
        connection.settings_dict["CONN_MAX_AGE"] = 600  # a new SQLite connection parses the whole schema
    options = {
        "bind": address(host, port),
        "worker_class": "gthread",
        "threads": THREADS,
        "worker_connections": 2000,
        "preload_app": True,
        "graceful_timeout": 5,
        "keepalive": 75,
        "limit_request_line": 8190,
        "limit_request_field_size": 16380,
        "loglevel": "warning",
        "control_socket_disable": True,
        "on_starting": lambda server: _log_like_the_rest(server.log.error_log),
        "post_fork": lambda server, worker: _in_the_serving_process(),
    }
    _Server(options).run()


def _log_like_the_rest(logger: logging.Logger) -> None:
    logger.handlers, logger.propagate = [], True


def _in_the_serving_process() -> None:
    processes.watch_lifeline()
    if pool := getattr(connection, "pool", None):
        threading.Thread(target=_sweep, args=[pool], name="durable-pool", daemon=True).start()


def _sweep(pool: Any) -> None:
    """Replace dead connections all at once. A request that meets them one by one sleeps longer after each."""
    pool.open()
    while True:
        time.sleep(_SWEEP_SECONDS)
        pool.check()
