import pytest

from tests.faults.ledger import Ledger


@pytest.fixture
def ledger(launch, tmp_path):
    """The ledger that launched workers' handlers write to."""
    ledger = Ledger(tmp_path)
    launch.environment |= ledger.environment
    return ledger


@pytest.fixture
def worker(launch, ledger):
    """Starts a worker that has the functions of tests/faults/handlers.py."""
    return lambda *arguments, **options: launch("worker", "--functions=tests.faults.handlers", *arguments, **options)
