import socket
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from django.db import connections
from django.urls import reverse

from executions.auth import first_admin
from executions.management.base import RoleCommand, role_arguments, sources_of, stop_signal
from executions.models import Process
from executions.notifications import links
from executions.server import reloading, web
from executions.server.supervisor import Supervisor


class Command(RoleCommand):
    help = "Migrate, then run the web server, a worker and the scheduler until SIGINT or SIGTERM."
    migrates = True
    serves_pages = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--reload", action="store_true", help="restart the worker when a handler's files change")

    def handle(self, **options: Any) -> None:
        host, port = options["host"], options["port"]
        web.listen(host, port).close()  # fail now if the port is taken
        stop = stop_signal()
        supervisor, arguments = Supervisor(stop), role_arguments(options)
        try:
            supervisor.start("worker", arguments)
            worker = Process.objects.filter(host=socket.gethostname(), pid=supervisor.children["worker"].pid)
            # The web server comes second, so that it never answers before the functions are registered.
            if supervisor.wait_until("worker", worker.exists):
                supervisor.start("web", arguments)
                supervisor.start("scheduler", arguments)
                if supervisor.wait_until("web", lambda: _answers(host, port)):
                    self._welcome(f"http://{web.address(host, port)}")
                    connections.close_all()
                    if options["reload"]:
                        reloading.watch(sources_of(options), lambda: supervisor.children["worker"].terminate(), stop)
                    supervisor.keep_running()
            if not stop.is_set():
                raise CommandError("Could not start: see the message above.")
        finally:
            supervisor.shut_down()

    def _welcome(self, origin: str) -> None:
        self.stdout.write(f"Durable Admin is running at {links.absolute(reverse('durable:overview'), origin)}")
        if path := first_admin.link_path():
            self.stdout.write("No admin can sign in yet. Create the first admin with this one-time link:")
            self.stdout.write(links.absolute(path, origin))
        self.stdout.flush()


def _answers(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
