import os
from contextlib import closing
from typing import Any

from executions import processes
from executions.functions import catalog
from executions.management.base import RoleCommand, sources_of, stop_signal
from executions.server import web
from executions.worker.sandboxes import Sandboxes


class Command(RoleCommand):
    help = "Serve the dashboard and both APIs."
    serves_pages = True

    def handle(self, **options: Any) -> None:
        # It needs no code of its own: workers register theirs. Given some, it accepts starts before any worker is up.
        if not processes.supervised() and (where := sources_of(options)):
            with closing(Sandboxes()) as sandboxes:
                catalog.publish(function.spec for function in sandboxes.discover(where).values())
        web.serve(options["host"], options["port"], stop_signal())
        os._exit(0)  # a normal exit would wait for any request that is stuck
