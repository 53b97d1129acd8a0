import os
from typing import Any

from executions import processes
from executions.management.base import RoleCommand, sources_of, stop_signal
from executions.server import demo
from executions.worker.loop import Worker
from executions.worker.sandboxes import Sandboxes


class Command(RoleCommand):
    help = "Run functions. On SIGTERM, let running steps finish and save their results, then exit."

    def handle(self, **options: Any) -> None:
        processes.allow_many_files()
        sandboxes = Sandboxes(keep_code=True)
        worker = Worker(sandboxes.discover(sources_of(options)), sandboxes, options["concurrency"], stop_signal())
        if options["demo"]:
            demo.start_examples()
        drained = worker.run()
        sandboxes.close()
        os._exit(0 if drained else 1)  # Celery's threads may be waiting on a broker that is away
