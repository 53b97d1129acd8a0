import pytest

from tests.execution_page.scenes import Scenes
from tests.support.browser import chromium, signed_in, site, tab  # noqa: F401


@pytest.fixture
def scenes(engine):
    return Scenes(engine)


@pytest.fixture
def admin(engine):
    return signed_in("admin")
