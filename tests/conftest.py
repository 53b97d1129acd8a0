"""Fixtures for every test. The database is SQLite or, with DATABASE_URL, a scratch one on that PostgreSQL server.

Tests commit for real, because the engine uses several connections; the tables are emptied afterwards.
"""

import pytest
from django.db import connection
from django.test.utils import setup_databases, teardown_databases

from executions.server import startup
from tests.support.database import close_other_connections, database_url, empty_tables
from tests.support.engine import Engine
from tests.support.product import ROOT, Launcher

_INTEGRATION_FIXTURES = {"launch", "launch_for_module", "chromium"}
_INTEGRATION_PLACES = {
    *("api", "auth", "cli", "host", "lambda_api", "metrics", "server", "views"),
    *("database", "encryption", "notifications", "tracing", "waiting_in_place", "test_pytest_plugin.py"),
}


def pytest_itemcollected(item):
    if item.path.parent.name == "faults":
        item.add_marker("slow")
    if _INTEGRATION_PLACES & {*item.path.relative_to(ROOT).parts} or _INTEGRATION_FIXTURES & {*item.fixturenames}:
        item.add_marker("integration")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log lone surrogates, which pytest-xdist cannot send between its processes."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report


@pytest.fixture(scope="session", autouse=True)
def database(django_test_environment, django_db_blocker):
    with django_db_blocker.unblock():
        created = setup_databases(verbosity=0, interactive=False, serialized_aliases=())
        startup.prepare()
        yield
        close_other_connections()
        teardown_databases(created, verbosity=0)


@pytest.fixture
def engine():
    """The real engine in this process, with a clock that the test moves."""
    engine = Engine()
    yield engine
    engine.close()
    empty_tables()


@pytest.fixture
def launch(tmp_path):
    """Starts real processes on the test database, and stops them after the test."""
    with Launcher(tmp_path) as launcher:
        yield launcher


@pytest.fixture(scope="module")
def launch_for_module(tmp_path_factory):
    """`launch` for a module whose tests share one running product. They must not use `engine` or `launch`."""
    with Launcher(tmp_path_factory.mktemp("product")) as launcher:
        yield launcher


@pytest.fixture
def empty_database():
    """The URL of a new PostgreSQL database; None on SQLite. Ask for it before `launch`, so that it is dropped last."""
    if connection.vendor == "sqlite":
        yield None
        return
    name = f"{connection.settings_dict['NAME']}_empty"
    connection.cursor().execute(f'CREATE DATABASE "{name}"')
    yield database_url(name)
    connection.cursor().execute(f'DROP DATABASE "{name}" WITH (FORCE)')
