"""The `durable` fixture. pytest loads this wherever the package is installed, so it imports nothing until used."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from durable_admin.testing import Durable

_PYTEST_DJANGO = pytest.StashKey[bool]()


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    # Decided before collection, because importing a handler may set Django up with our settings.
    config.stash[_PYTEST_DJANGO] = config.pluginmanager.hasplugin("django") and "DJANGO_SETTINGS_MODULE" in os.environ


def pytest_itemcollected(item: pytest.Item) -> None:
    """In a project that pytest-django manages, that plugin makes and empties the test database."""
    if item.config.stash[_PYTEST_DJANGO] and "_durable_is_ours" in getattr(item, "fixturenames", ()):
        item.add_marker(pytest.mark.django_db(transaction=True), append=False)


@pytest.fixture(scope="session")
def _durable_database(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """A test database, as Django's test runner makes one: never the configured database itself."""
    from django.db import connection
    from django.test.utils import setup_databases, teardown_databases

    from durable_admin.project import set_up_django

    folder = tmp_path_factory.mktemp("durable")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DURABLE_DATA_DIR", str(folder))
        patch.delenv("DATABASE_URL", raising=False)
        set_up_django()
    if connection.vendor == "sqlite":
        connection.settings_dict["TEST"]["NAME"] = str(folder / "test.sqlite3")
    created = setup_databases(verbosity=0, interactive=False, serialized_aliases=())
    if connection.vendor == "sqlite":
        connection.cursor().execute("PRAGMA journal_mode=WAL")
    yield
    teardown_databases(created, verbosity=0)


@pytest.fixture
def _durable_is_ours() -> None:
    """Tells the tests that use our `durable` from those with a fixture or parameter of their own by that name."""


@pytest.fixture
def durable(request: pytest.FixtureRequest, _durable_is_ours: None) -> Iterator["Durable"]:
    """Runs handlers on the real engine, in this process, with no broker and with time skipped."""
    managed = request.config.stash.get(_PYTEST_DJANGO, False)
    if not managed:
        request.getfixturevalue("_durable_database")

    from django.core.management import call_command

    from durable_admin.testing import Durable

    with closing(Durable()) as engine:
        yield engine
    if not managed:
        call_command("flush", interactive=False, verbosity=0, inhibit_post_migrate=True)
