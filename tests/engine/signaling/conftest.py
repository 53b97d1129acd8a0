import pytest

from executions.formats import payloads
from executions.handlers.lambda_context import LambdaContext
from executions.handlers.sdk import driver
from executions.services import signals
from tests.support.runs import ADMIN


@pytest.fixture
def send(engine):
    """`send(run, "paid", data, id=…)` sends a signal and, unless told otherwise, lets the execution act on it."""

    def send(run, name, data=payloads.ABSENT, *, settle=True, **options):
        delivery = signals.send(ADMIN, run.id, name, payloads.serialize(data), **options)
        if settle:
            engine.settle()
        return delivery

    return send


@pytest.fixture
def collector(engine):
    """Takes signals named `item` until `end`, and returns their data."""

    @engine.function(search=["customer.id"], cancel_on=["cancelled"])
    def collector(event, context):
        items = []
        while (signal := context.wait_for_signal("item", "end")).name == "item":
            items.append(signal.data)
        return items

    return "collector"


@pytest.fixture
def replay():
    """What `check_replay` does with one execution."""

    def replay(handler, run):
        row, started = run.row, run.events[0]
        return driver.replay(handler, row, run.operations, started.payload, LambdaContext(row, started))

    return replay
