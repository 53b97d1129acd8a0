from typing import Any

from executions.management.base import RoleCommand, stop_signal
from executions.scheduler import loop


class Command(RoleCommand):
    help = "Fire timers, take back the work of dead workers, and run bulk jobs, purges and webhooks."

    def handle(self, **options: Any) -> None:
        loop.run(stop_signal())
