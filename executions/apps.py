from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_delete, post_migrate, pre_migrate


class ExecutionsConfig(AppConfig):
    name = "executions"
    verbose_name = "Durable executions"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from executions.server import checks, privileges

        checks.register()
        pre_migrate.connect(privileges.check_before_migrating, sender=self)
        post_migrate.connect(_after_migrating, sender=self)
        post_delete.connect(_after_deleting_user, sender=settings.AUTH_USER_MODEL)


def _after_deleting_user(instance: Any, **_: Any) -> None:
    from executions.auth import access_changes

    access_changes.halt_jobs_of_deleted(instance)


def _after_migrating(using: str, **_: Any) -> None:
    from executions.server import startup

    if using == "default":
        startup.encrypt_if_new()
