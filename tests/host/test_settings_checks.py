"""Each setting that the app needs of a host project is checked, by Django's `check` and by our commands."""

import pytest
from django.conf import settings as product
from django.core import checks as system_checks
from django.core.management import CommandError, call_command
from django.db import connection

from executions.server import checks

urlpatterns = []  # a project that has left our pages out


class Replica:
    def db_for_read(self, model, **hints):
        return "replica"


def found():
    return [message.id for message in system_checks.run_checks(tags=[checks.ENGINE, checks.PAGES])]


def without(entries, word):
    return [entry for entry in entries if word not in entry]


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("USE_TZ", False, "E001"),
        ("DURABLE_STEP_CONNECTIONS", "many", "E002"),
        ("DURABLE_BROKER_URL", "rediss://127.0.0.1:1/0?ssl_ca_certs=/no/such.pem", "E002"),
        ("DURABLE_BROKER_URL", "rediss://127.0.0.1:1/0?ssl_cert_reqs=yes", "E002"),
        ("DATABASE_ROUTERS", [Replica()], "E008"),
        ("INSTALLED_APPS", without(product.INSTALLED_APPS, "htmx"), "E009"),
        ("MIDDLEWARE", without(product.MIDDLEWARE, "MessageMiddleware"), "E010"),
        ("TEMPLATES", [], "E011"),
        ("STATIC_URL", None, "E012"),
        ("DATA_UPLOAD_MAX_MEMORY_SIZE", 2_621_440, "W002"),
    ],
)
def test_a_setting_that_would_fail_later_is_named(settings, name, value, problem):
    assert found() == []
    setattr(settings, name, value)
    assert found() == [f"executions.{problem}"]


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("AUTOCOMMIT", False, "E004"),
        ("TIME_ZONE", "Asia/Tokyo", "E005"),
        ("OPTIONS", {"timeout": 120}, "E007")
        if connection.vendor == "sqlite"
        else ("OPTIONS", {"isolation_level": 4}, "E006"),
    ],
)
def test_so_is_a_database_option(monkeypatch, name, value, problem):
    monkeypatch.setitem(connection.settings_dict, name, value)
    assert found() == [f"executions.{problem}"]


def test_our_commands_stop_at_an_error(settings):
    settings.USE_TZ = False
    with pytest.raises(CommandError, match="needs USE_TZ = True"):
        call_command("purge")


def test_a_project_without_our_pages_needs_no_middleware_for_them(settings):
    settings.ROOT_URLCONF, settings.MIDDLEWARE = __name__, []
    assert found() == []
