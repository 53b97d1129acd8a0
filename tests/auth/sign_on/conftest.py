import pytest

from durable_admin import variables
from tests.auth.sign_on.provider import running
from tests.support.browser import chromium, site, tab  # noqa: F401


@pytest.fixture(scope="session")
def running_provider():
    with running() as provider:
        yield provider


@pytest.fixture
def configure(settings, monkeypatch):
    """Sets variables, and reads them as the stand-alone product's settings do."""

    def with_variables(**given):
        for name, value in given.items():
            monkeypatch.setenv(name, value)
        settings.DURABLE_OIDC = variables.sign_on_provider()

    return with_variables


@pytest.fixture
def provider(running_provider, configure, engine, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    running_provider.alterations.clear()
    configure(**running_provider.register())
    return running_provider
