import logging
from typing import Any

from django.conf import settings

from executions import conf, processes
from executions.management.base import RoleCommand, stop_signal
from executions.notifications import destinations, links
from executions.scheduler import loop
from executions.server import web

logger = logging.getLogger(__name__)
_LOOPBACK_FOR_ANY = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Command(RoleCommand):
    help = "Fire timers, take back the work of dead workers, and run bulk jobs, purges and alerts."

    def handle(self, **options: Any) -> None:
        # A host project has a web server of its own, whose address we cannot know, unless it runs `up`.
        if processes.supervised() or getattr(settings, "ROOT_URLCONF", None) == "durable_admin.urls":
            host = _LOOPBACK_FOR_ANY.get(options["host"], options["host"])
            links.local_origin = f"http://{web.address(host, options['port'])}"
        if not conf.text("DURABLE_PUBLIC_URL") and any(not each.webhook for each in destinations.with_approvers()):
            logger.warning("Set DURABLE_PUBLIC_URL, or the e-mail that is sent has no link that others can use.")
        loop.run(stop_signal())
