"""Telling workers that a function has work. A hint may be lost, late or doubled: workers also poll the database."""

from collections.abc import Callable

from django.utils.module_loading import import_string

Sender = Callable[[str, str], None]
_sender: Sender | None = None


def send(function: str, version: str) -> None:
    """Never blocks and never raises, whatever state the broker is in."""
    (_sender or import_string("executions.broker.sender.send"))(function, version)


def route_to(sender: Sender | None) -> None:
    """Send this process's hints somewhere else: a sandbox's go through its worker, and a test's nowhere."""
    global _sender
    _sender = sender
