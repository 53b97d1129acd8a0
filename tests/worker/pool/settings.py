"""The product's settings, for a worker that believes that it has one core, and keeps spare sandboxes only briefly."""

from django.apps import AppConfig

from durable_admin.settings import *  # noqa: F403
from durable_admin.settings import INSTALLED_APPS


class OneCore(AppConfig):
    name = "tests.worker.pool"

    def ready(self):
        from executions.worker import capacity, function_sandboxes, machine

        machine._cpu_quota = lambda group: 1
        capacity._PATIENCE_SECONDS = 3600
        function_sandboxes.SPARE_SECONDS = 2


INSTALLED_APPS = [*INSTALLED_APPS, f"{__name__}.OneCore"]
