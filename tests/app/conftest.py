import pytest

from executions.functions import registry
from tests.support.browser import chromium, site, tab  # noqa: F401


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """What a test declares with `@durable_function` is forgotten after it."""
    monkeypatch.setattr(registry, "registered", [])
