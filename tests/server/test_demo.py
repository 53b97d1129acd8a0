import pytest

from examples.orders import an_order
from executions.services import actions
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_an_order_survives_sigkill_while_it_waits(launch):
    product = launch("up", "--demo")
    run = Run.start("order", an_order(1))
    (callback,) = eventually(lambda: run.row.waiting_for == "callback" and run.callbacks)

    product.kill()
    launch("up", "--demo", port=product.port)
    actions.succeed_callback(ADMIN, callback, '{"shipping": "express"}')

    assert run.ended().result["tracking"] == "TRK-1"
    started = [event.name for event in run.events if event.type == "StepStarted"]
    assert started == ["price", "charge", "charge", "approval submitter", "pick", "pick", "pick"]
    assert len([line for line in run.logs if line.startswith("Charging")]) == 2
