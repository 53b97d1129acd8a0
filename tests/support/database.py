from contextlib import contextmanager
from urllib.parse import urlsplit

from django.apps import apps
from django.db import connection, connections, transaction

from durable_admin import database_url as url_settings
from executions import conf
from executions.database import sql

_KEPT = ("contenttypes.ContentType", "auth.Permission", "executions.Installation")


def empty_tables():
    with transaction.atomic(), connection.cursor() as cursor:
        for model in apps.get_models(include_auto_created=True):
            if model._meta.label not in _KEPT:
                cursor.execute(f'DELETE FROM "{model._meta.db_table}"')
        cursor.execute("UPDATE executions_installation SET demo_started = FALSE")


def close_other_connections():
    """Threads that tests started may have left theirs open, which would keep the database from being dropped."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
            )


def database_url(name=None):
    """The test database, for another process."""
    name = name or connection.settings_dict["NAME"]
    if connection.vendor == "sqlite":
        return f"sqlite:///{name}"
    return urlsplit(conf.environment("DATABASE_URL"))._replace(path=f"/{name}").geturl()


@contextmanager
def connected_to(url, monkeypatch):
    """Makes this the default database, as DATABASE_URL would."""
    with monkeypatch.context() as patch:
        patch.setenv("DATABASE_URL", url)
        patch.setitem(connections.settings, "default", connection.settings_dict | url_settings.settings(None))
        own, connections["default"] = connections["default"], connections.create_connection("default")
        try:
            connection.ensure_connection()
            yield
        finally:
            connection.close()
            connections["default"] = own


def note_statements(monkeypatch):
    """Gives a list to which the text of every hand-written statement is added as it runs."""
    seen = []

    def noting(run):
        return lambda statement, *more: seen.append(statement) or run(statement, *more)

    for runner in ("run", "run_prepared"):
        monkeypatch.setattr(sql, runner, noting(getattr(sql, runner)))
    return seen
