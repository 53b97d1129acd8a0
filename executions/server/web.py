"""The production web server.

Waitress reads each request whole, and sends each reply, on one event loop. So a slow or silent client holds a
connection but no thread.
"""

import socket
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import waitress
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.wsgi import get_wsgi_application
from django.db import connection, connections
from django.urls import get_resolver

from executions import conf, limits, processes
from executions.database import connection_watch
from executions.notifications import links
from executions.server import waiting_calls

_THREADS = waiting_calls.LIMIT + 100
_CONNECTIONS = 3000  # each may also have a temporary file open
_IDLE_SECONDS = 75
_SHUTDOWN_SECONDS = 5
_SWEEP_SECONDS = 1
_LOOPBACK = ("127.0.0.1", "::1", "::ffff:127.0.0.1")


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int) -> socket.socket:
    try:
        if ":" in host:
            return socket.create_server((host, port), family=socket.AF_INET6, dualstack_ipv6=host == "::")
        return socket.create_server((host, port))
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot listen on {address(host, port)}: {error.strerror}.") from None


def serve(host: str, port: int, stop: threading.Event) -> None:
    settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, address(host, port).rpartition(":")[0]]
    processes.allow_many_files()
    _pool_connections()
    server = _server(host, port)
    # Waitress would start all of its own threads at once. These start as they are needed.
    threads = ThreadPoolExecutor(_THREADS, "durable-request")
    server.add_task = lambda channel: threads.submit(channel.service)
    loop = threading.Thread(target=server.run, name="durable-web", daemon=True)
    loop.start()
    while not stop.is_set():
        if not loop.is_alive():
            raise SystemExit("The web server's event loop has failed.")
        time.sleep(0.1)
    _finish_requests(server)


def _server(host: str, port: int) -> Any:
    get_resolver().url_patterns  # noqa: B018  (imports every interface now, not in the first request)
    django_application = get_wsgi_application()

    def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        # A wrapped file is closed on the event loop, and the request's thread would keep its database connection.
        del environ["wsgi.file_wrapper"]
        if environ["REMOTE_ADDR"] in _LOOPBACK and _came_over_https(environ):
            environ["wsgi.url_scheme"] = "https"
        response = django_application(environ, start_response)
        if environ["REQUEST_METHOD"] != "HEAD":
            return response
        # Neither Django nor waitress drops the body, and the client would read it as the start of its next reply.
        response.close()
        return []

    return waitress.create_server(
        application,
        sockets=[listen(host, port)],
        url_prefix=links.sub_path(),
        threads=0,
        ident="durable-admin",
        asyncore_use_poll=True,
        backlog=2048,
        connection_limit=_CONNECTIONS,
        channel_timeout=_IDLE_SECONDS,
        cleanup_interval=5,
        channel_request_lookahead=1,  # keeps reading while a call waits, and so notices a caller who hangs up
        recv_bytes=256 * 1024,
        max_request_header_size=64 * 1024,
        # Well above what any route takes, so that an oversized body gets that route's own refusal.
        max_request_body_size=64 * limits.MB,
        outbuf_high_watermark=1024 * limits.MB,  # a large reply waits in a temporary file, not on its thread
        # Waitress keeps what it has sent until this much is unsent, which for a fast client is only ever one chunk.
        outbuf_overflow=64 * 1024,
        clear_untrusted_proxy_headers=False,  # Django's settings decide what they mean
        log_socket_errors=False,
    )


def _came_over_https(environ: dict[str, Any]) -> bool:
    """Each of several proxies may add its own scheme, which waitress's handling of this header refuses with 400."""
    return str(environ.get("HTTP_X_FORWARDED_PROTO", "")).partition(",")[0].strip().lower() == "https"


def _finish_requests(server: Any) -> None:
    # Sockets belong to the event loop's thread, which the trigger runs this on.
    server.trigger.pull_trigger(lambda: (server.del_channel(), server.socket.close()))
    waiting_calls.server_stopping.set()
    give_up_at = time.monotonic() + _SHUTDOWN_SECONDS
    while time.monotonic() < give_up_at and any(
        channel.request or channel.requests or channel.total_outbufs_len
        for channel in list(server.active_channels.values())
    ):
        time.sleep(0.02)


def _pool_connections() -> None:
    """Requests borrow from a few database connections, so that many threads do not mean many connections."""
    connections.close_all()
    database = connection.settings_dict
    database["CONN_MAX_AGE"] = 0
    if connection.vendor == "sqlite":
        database["ENGINE"] = "executions.server.pooled_sqlite"
        return
    database["CONN_HEALTH_CHECKS"] = True
    size = conf.number("DURABLE_WEB_CONNECTIONS", 10)
    # Left to itself the pool backs off for minutes while reconnecting, and stays empty after the database is back.
    pool = {"min_size": 1, "max_size": size, "timeout": 10, "reconnect_timeout": 1}
    database["OPTIONS"]["pool"] = pool | {"connection_class": connection_watch.PooledConnection}
    threading.Thread(target=_sweep, args=[connection.pool], name="durable-pool", daemon=True).start()  # type: ignore[attr-defined]


def _sweep(pool: Any) -> None:
    """Replace dead connections all at once. A request that meets them one by one sleeps longer after each."""
    pool.open()
    while True:
        time.sleep(_SWEEP_SECONDS)
        pool.check()
