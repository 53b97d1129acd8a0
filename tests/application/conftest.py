from contextlib import closing

import pytest

from durable_admin.testing import Durable
from executions.functions import registry
from tests.support.browser import chromium, site, tab  # noqa: F401


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """What a test declares with `@durable_function` is forgotten after it."""
    monkeypatch.setattr(registry, "registered", [])


@pytest.fixture
def durable(engine):
    """As the plugin gives it, but on this suite's database."""
    with closing(Durable()) as fixture:
        yield fixture
