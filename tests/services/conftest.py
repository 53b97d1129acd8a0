import pytest

from tests.services.payments import Provider


@pytest.fixture
def provider(engine):
    return Provider(engine)
