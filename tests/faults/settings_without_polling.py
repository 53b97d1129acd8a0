"""The product's settings, for a worker that finds work only through hints."""

from django.apps import AppConfig

from durable_admin.settings import *  # noqa: F403
from durable_admin.settings import INSTALLED_APPS


class WithoutPolling(AppConfig):
    name = "tests.faults"

    def ready(self):
        from executions.worker.loop import Worker

        assert Worker._poll
        Worker._poll = lambda worker: None


INSTALLED_APPS = [*INSTALLED_APPS, f"{__name__}.WithoutPolling"]
