import socket
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import Error

from executions.database import clock
from executions.models import Process


class Command(BaseCommand):
    help = "Exit 0 if a worker or scheduler on this host is sending heartbeats. For a container's health check."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("role", choices=Process.Role.values)

    def handle(self, role: str, **options: Any) -> None:
        try:
            live = Process.objects.live(clock.now()).filter(role=role, host=socket.gethostname()).exists()
        except Error as error:
            raise CommandError(f"Cannot reach the database: {error}") from None
        if not live:
            raise CommandError(f"No {role} on this host has sent a heartbeat lately.")
        self.stdout.write("ok")
