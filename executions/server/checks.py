"""Django system checks for the settings that the app needs of a host project. Our own commands run them too."""

import logging
from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage, Error, Warning
from django.core.exceptions import ImproperlyConfigured
from django.db import connections, router
from django.template import TemplateDoesNotExist, loader
from django.urls import NoReverseMatch, reverse
from django.utils.module_loading import import_string

from executions import limits
from executions.models import encryption
from executions.server import options

logger = logging.getLogger(__name__)
ENGINE, PAGES = "durable", "durable_pages"
_READ_COMMITTED = 2  # in psycopg's IsolationLevel
_SQLITE_WAIT_SECONDS = 60
_APPS = ("django.contrib.messages", "django.contrib.staticfiles", "django_htmx", "ninja")
_SESSIONS_IN_THE_DATABASE = ("django.contrib.sessions.backends.db", "django.contrib.sessions.backends.cached_db")
_MIDDLEWARE = (
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
)


def register() -> None:
    checks.register(_check_engine, ENGINE)
    checks.register(_check_pages, PAGES)


def require(tag: str) -> None:
    """Raise ImproperlyConfigured with every error of these checks, and log their warnings."""
    if tag == PAGES and not _is_included():
        raise ImproperlyConfigured('The project\'s urlpatterns need path("durable/", include("executions.urls")).')
    found = [message for message in checks.run_checks(tags=[tag]) if not message.is_silenced()]
    if errors := [f"{message.msg} ({message.id})" for message in found if message.is_serious()]:
        raise ImproperlyConfigured("\n".join(errors))
    for message in found:
        logger.warning("%s (%s)", message.msg, message.id)


def _check_engine(**_: Any) -> list[CheckMessage]:
    found = list(_database_problems())
    if not settings.USE_TZ:
        found.append(Error("Durable Admin needs USE_TZ = True: its timers are in UTC.", id="executions.E001"))
    try:
        options.check()
        encryption.keys()
    except ImproperlyConfigured as error:
        found.append(Error(str(error), id="executions.E002"))
    return found


def _database_problems() -> Iterator[CheckMessage]:
    def needs(what: str, number: int) -> Error:
        return Error(f'Durable Admin needs DATABASES["default"] {what}.', id=f"executions.E{number:03}")

    database = connections["default"]
    given, driver_options = database.settings_dict, database.settings_dict["OPTIONS"]
    if database.vendor not in ("postgresql", "sqlite"):
        yield needs("to be PostgreSQL or SQLite", 3)
    if not given["AUTOCOMMIT"]:
        yield needs('without "AUTOCOMMIT": False, or its writes would never be committed', 4)
    if given["TIME_ZONE"] not in (None, "UTC", "Etc/UTC"):
        yield needs('without a "TIME_ZONE" of its own. The project\'s TIME_ZONE setting may be any', 5)
    if database.vendor == "postgresql" and driver_options.get("isolation_level", _READ_COMMITTED) != _READ_COMMITTED:
        yield needs('without an "isolation_level" in its OPTIONS: its locking relies on READ COMMITTED', 6)
    if database.vendor == "sqlite":
        if str(driver_options.get("transaction_mode")).upper() != "IMMEDIATE":
            yield needs('to have "transaction_mode": "IMMEDIATE" in its OPTIONS, so that writers take turns', 7)
        if driver_options.get("timeout", 5) < _SQLITE_WAIT_SECONDS:
            advice = 'Give DATABASES["default"] "timeout": 120 in its OPTIONS, or writes fail while SQLite is busy.'
            yield Warning(advice, id="executions.W001")
    for model in apps.get_app_config("executions").get_models():
        routes = {router.db_for_read(model), router.db_for_write(model)}
        if routes != {"default"} or not router.allow_migrate_model("default", model):
            yield needs("for every read and write of the app `executions`, but DATABASE_ROUTERS choose another", 8)
            break


def _is_included() -> bool:
    try:
        return bool(getattr(settings, "ROOT_URLCONF", None) and reverse("durable:overview"))
    except NoReverseMatch:
        return False


def _check_pages(**_: Any) -> list[CheckMessage]:
    """A project that only runs workers, or only starts executions, needs none of this."""
    return list(_page_problems()) if _is_included() else []


def _page_problems() -> Iterator[CheckMessage]:
    def needs(what: str, number: int) -> Error:
        return Error(f"Durable Admin's pages need {what}.", id=f"executions.E{number:03}")

    for app in _APPS:
        if not apps.is_installed(app):
            yield needs(f'"{app}" in INSTALLED_APPS', 9)
    if settings.SESSION_ENGINE in _SESSIONS_IN_THE_DATABASE and not apps.is_installed("django.contrib.sessions"):
        yield needs('"django.contrib.sessions" in INSTALLED_APPS', 9)
    installed = [entry for entry in map(import_string, settings.MIDDLEWARE) if isinstance(entry, type)]
    for middleware in _MIDDLEWARE:
        if not any(issubclass(entry, import_string(middleware)) for entry in installed):
            yield needs(f'"{middleware}" in MIDDLEWARE', 10)
    try:
        loader.get_template("executions/refused.html")
    except TemplateDoesNotExist:
        yield needs('a DjangoTemplates entry in TEMPLATES with "APP_DIRS": True', 11)
    if not settings.STATIC_URL:
        yield needs("STATIC_URL to be set", 12)
    largest = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    if largest is not None and largest <= limits.INPUT_BYTES:
        advice = "Set DATA_UPLOAD_MAX_MEMORY_SIZE = 20 * 1024 * 1024, or Django refuses inputs of a legal size."
        yield Warning(advice, id="executions.W002")
