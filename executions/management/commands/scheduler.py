from typing import Any

from executions.management.base import RoleCommand, stop_signal
from executions.notifications import links
from executions.scheduler import loop
from executions.server import web


class Command(RoleCommand):
    help = "Fire timers, take back the work of dead workers, and run bulk jobs, purges and alerts."

    def handle(self, **options: Any) -> None:
        links.local_origin = f"http://{web.address(options['host'], options['port'])}"
        loop.run(stop_signal())
