"""Our own Celery app. It is never the current one, so a project's Celery app and its settings are left alone."""

import ssl
from functools import cache
from urllib.parse import urlsplit

from celery import Celery
from django.utils.crypto import salted_hmac

from executions import conf

WAKE = "executions.wake"


@cache
def _prefix() -> str:
    # Installations that share a Redis must not take each other's hints.
    return "durable." + salted_hmac("executions.broker", "queues", algorithm="sha256").hexdigest()[:8]


def queue_name(function: str, version: str) -> str:
    """A queue for each version, so a hint only reaches workers that have it, and no backlog delays another's hints."""
    return f"{_prefix()}.{function}.{version.removeprefix('$')}"


@cache
def celery() -> Celery:
    app = Celery("durable", set_as_current=False, fixups=set())
    if url := conf.broker_url():
        transport = None
        if urlsplit(url).scheme == "rediss":
            # Left to itself kombu accepts any certificate. Any ssl_ option in the URL replaces these two, and then
            # the Redis client's defaults apply, which are the same.
            app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
        options = {
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
            "health_check_interval": 10,
            "priority_steps": [0],
            "ack_emulation": False,  # a lost hint does no harm, so Redis need not track each one
        }
    else:
        url, transport = "filesystem://localhost", "executions.broker.embedded:Transport"
        options = {"folder": str(conf.data_dir() / "queue")}
    app.conf.update(
        broker_read_url=url,
        broker_write_url=url,
        broker_transport=transport,
        broker_transport_options=options,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        task_ignore_result=True,
        task_protocol=1,  # the smaller message
        worker_prefetch_multiplier=0,  # no limit is needed: the consumer deals with a hint before it fetches the next
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
        worker_disable_rate_limits=True,
    )
    return app
