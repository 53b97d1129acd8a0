"""One round on Durable Admin: `up` with its defaults, driven from this process as an application would."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil

from benchmarks import workloads
from durable_admin.script import set_up_django

set_up_django()

from durable_admin import start  # noqa: E402
from executions.access import acts  # noqa: E402
from executions.access.principal import APPLICATION  # noqa: E402
from executions.engine import store, waiting  # noqa: E402
from executions.models import Callback, Execution, Process  # noqa: E402


class Ours:
    def __init__(self, up):
        self.up = psutil.Process(up.pid)

    def start(self, function, argument):
        return start(function, argument).id

    def result(self, handle):
        execution = waiting.until_ended(handle)
        assert execution.status == "SUCCEEDED", execution.error_message
        return json.loads(store.outcome(execution).payload)

    def all_ended(self, handles):
        while Execution.objects.filter(id__gte=handles[0], ended_at=None).exists():
            time.sleep(0.02)

    def asleep(self, handles):
        while Execution.objects.filter(id__gte=handles[0], waiting_for="").exists():
            time.sleep(0.1)

    def answerer(self, handle):
        self.asleep([handle])
        callback = Callback.objects.get(execution_id=handle)
        return lambda: acts.succeed_callback(APPLICATION, callback.id, "1")

    def workers(self):
        pids = set(Process.objects.filter(role="worker").values_list("pid", flat=True))
        (worker,) = [child for child in self.up.children() if child.pid in pids]
        return [worker, *worker.children(recursive=True)]


@contextmanager
def running():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [sys.executable, "manage.py", "up", f"--port={port}", "--functions=benchmarks.functions"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as up:
        try:
            assert "is running at" in up.stdout.readline()
            time.sleep(1.5)  # the scheduler and the web server finish starting
            yield Ours(up)
        finally:
            up.terminate()


if __name__ == "__main__":
    with running() as system:
        workloads.run(system)
