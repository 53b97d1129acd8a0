from decimal import Decimal

import pytest

import durable_admin
from tests.application.orders import Line, Order


@pytest.mark.slow
def test_typed_inputs_through_real_sandboxes(launch, settings):
    settings.DURABLE_FUNCTIONS = ["tests.application.handlers"]
    with pytest.raises(durable_admin.Invalid, match="total: This field is required"):
        durable_admin.start("checkout", {})
    execution = durable_admin.start("checkout", Order(Decimal(0), [Line("book", Decimal("19.90"))]))
    launch("up", "--functions", "tests.application.handlers")
    assert execution.result(timeout=120)["total"] == "59.70"
    assert launch.command("check_replay", "--functions", "tests.application.handlers").returncode == 0
