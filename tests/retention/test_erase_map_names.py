"""The names on a function's map outlive the executions that they came from."""

import pytest

from executions.engine import expiry
from executions.queries import function_map
from executions.scheduler import statistics
from executions.services import retention
from tests.support.runs import ADMIN


@pytest.fixture
def bill(engine):
    @engine.function(search=["who"])
    def bill(event, context):
        context.step(lambda: 1, name=event["step"])
        context.step(lambda: 1, name="notify customer")

    def run(who, step):
        ended = engine.complete("bill", {"who": who, "step": step})
        statistics.tally()
        return ended

    return run


def names():
    return [place.label for place in function_map.read("bill", "", "30d").outline.places.values()]


@pytest.mark.parametrize(
    ("who", "step", "left"),
    [
        ("Acme 2000 Ltd", "bill Acme 2000 Ltd", "bill [erased]"),
        ("annmarker1984", "bill annmarker1984", "bill [erased]"),
        ("Jörg Müller", "bill_jörg_müller", "bill_[erased]"),
        ("customer-42", "bill customer-42", "bill [erased]"),
        ("42", "bill 42", "bill [erased]"),
        ("ann", "bill annually", "bill annually"),
    ],
)
def test_the_value_goes_however_the_name_spelled_it(bill, who, step, left):
    bill(who, step)
    retention.erase(ADMIN, f"who={who}", dry_run=False)
    assert names() == [left, "notify customer"]


def test_the_value_goes_after_its_executions_were_purged(bill):
    expiry.remove([bill("annmarker", "bill annmarker").id])
    preview = retention.erase(ADMIN, "who=annmarker", dry_run=True)
    assert (preview.erases_something, preview.map_names, names()[0]) == (True, 1, "bill annmarker")
    assert retention.erase(ADMIN, "who=annmarker", dry_run=False).map_names == 1
    assert names()[0] == "bill [erased]"


def test_a_name_that_the_code_gives_comes_back_with_the_next_execution(bill):
    bill("notify", "bill")
    retention.erase(ADMIN, "who=notify", dry_run=False)
    bill("ann", "bill")
    assert names() == ["bill", "notify customer"]
