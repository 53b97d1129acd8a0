"""One round on Restate: its server with its own store, a Python service, and this process calling over HTTP.

Even with telemetry off, the server asks GitHub for its latest release. So all three run in a network namespace that has
only loopback.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from uuid import uuid4

from benchmarks import workloads

_START_SECONDS = 60
_ONLY_LOOPBACK = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def server():
    """The program that `make bench` installs from npm, or None."""
    return next(Path(sys.prefix).glob("restate/node_modules/@restatedev/*/bin/restate-server"), None)


def obstacle():
    """Why it cannot run here, or None."""
    if not server():
        return "its server comes from npm, and is not installed"
    if not shutil.which("unshare") or subprocess.run([*_ONLY_LOOPBACK, "true"], capture_output=True).returncode:
        return "it runs in a network namespace, which takes Linux's `unshare` and `ip`"
    return None


def request(connection, method, path, body=None, **headers):
    connection.request(method, path, body and json.dumps(body).encode(), {"Content-Type": "application/json"} | headers)
    reply = connection.getresponse()
    content = reply.read()
    if reply.status >= 300:
        raise ConnectionError(f"{path}: {reply.status} {content}")
    return json.loads(content)


class Restate:
    def __init__(self, port):
        self.connection = HTTPConnection("127.0.0.1", port, timeout=300)

    def start(self, function, argument):
        # Only with an idempotency key does it keep the result, as the other systems do.
        sent = request(self.connection, "POST", f"/bench/{function}/send", argument, **{"Idempotency-Key": uuid4().hex})
        return sent["invocationId"]

    def result(self, handle):
        return request(self.connection, "GET", f"/restate/invocation/{handle}/attach")

    def call(self, function, argument):
        return request(self.connection, "POST", f"/bench/{function}", argument)

    def all_ended(self, handles):
        for handle in handles:
            self.result(handle)


def once_up(port, *arguments):
    deadline = time.monotonic() + _START_SECONDS
    while True:
        try:
            return request(HTTPConnection("127.0.0.1", port, timeout=30), "POST", *arguments)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def main():
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
        node, admin, ingress, service = (probe.getsockname()[1] for probe in probes)
    environment = os.environ | {
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_BASE_DIR": os.environ["DURABLE_DATA_DIR"],
        "RESTATE_LISTEN_MODE": "tcp",
        "RESTATE_BIND_IP": "127.0.0.1",
        "RESTATE_ADVERTISED_HOST": "127.0.0.1",
        "RESTATE_BIND_ADDRESS": f"127.0.0.1:{node}",
        "RESTATE_ADVERTISED_ADDRESS": f"http://127.0.0.1:{node}/",
        "RESTATE_ADMIN__BIND_ADDRESS": f"127.0.0.1:{admin}",
        "RESTATE_INGRESS__BIND_ADDRESS": f"127.0.0.1:{ingress}",
        "RESTATE_LOG_FILTER": "error",
    }
    with ExitStack() as stack:
        for line in ([server(), "--no-logo"], [sys.executable, "-m", "benchmarks.restate_service", str(service)]):
            stack.callback(stack.enter_context(subprocess.Popen(line, env=environment, stdout=subprocess.DEVNULL)).kill)
        once_up(admin, "/deployments", {"uri": f"http://127.0.0.1:{service}"})
        once_up(ingress, "/bench/steps", 1)
        time.sleep(3)  # its partitions finish electing their leaders
        workloads.run(Restate(ingress))


if __name__ == "__main__":
    if sys.argv[1:2] != ["--inside"]:
        os.execvp("unshare", [*_ONLY_LOOPBACK, sys.executable, "-m", __spec__.name, "--inside", *sys.argv[1:]])
    del sys.argv[1]
    main()
