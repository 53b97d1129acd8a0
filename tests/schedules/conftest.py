import pytest

from tests.schedules.world import World
from tests.support.browser import chromium, site, tab  # noqa: F401


@pytest.fixture
def world(engine):
    return World(engine)
