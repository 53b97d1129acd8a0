"""An undo is given the same values however it is written, and in whichever invocation it runs."""

from functools import partial

import pytest
from aws_durable_execution_sdk_python import durable_step
from django.db import transaction

from executions.engine import ending
from executions.engine.checkpoints import invocation
from executions.errors import error_object
from executions.services import actions
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN

released = []


def give_back(seat=None):
    released.append(seat)


def assigned(step, release):
    for item in "abc":
        own = step(item.upper, undo=lambda: release(own))  # noqa: B023


def none_at_first(step, release):
    own = None
    for item in "abc":
        own = step(item.upper, undo=lambda: release(own))  # noqa: B023


def unpacked(step, release):
    own = None
    for item in "ABC":
        _, own = step(lambda item=item: (1, item), undo=lambda: release(own))  # noqa: B023


def assigned_by_the_next_line(step, release):
    for item in "abc":
        result = step(item.upper, undo=lambda: release(own))  # noqa: B023
        own = result


def used_again_as_an_item(step, release):
    own = step("a".upper, undo=lambda: release(own))
    for own in "BC":
        step(lambda: 1, undo=lambda: release(own))  # noqa: B023


def the_value_before(step, release):
    plan = "A"
    for item in "bcd":
        plan = step(item.upper, undo=lambda: release(plan))  # noqa: B023


def kept_in_an_object(step, release):
    held = dict.fromkeys("abc")
    for item in "abc":
        held[item] = step(item.upper, undo=lambda: release(held[item]))  # noqa: B023


@pytest.mark.parametrize("later", ["after a backoff", "retried alone"])
@pytest.mark.parametrize(
    "body",
    [
        assigned,
        none_at_first,
        unpacked,
        assigned_by_the_next_line,
        used_again_as_an_item,
        the_value_before,
        kept_in_an_object,
    ],
)
def test_an_undo_that_runs_in_a_later_invocation_gets_its_own_value(engine, shop, body, later):
    config = NO_RETRY if later == "retried alone" else None

    @engine.function
    def loop(event, context):
        body(partial(context.step, undo_config=config), lambda own: shop.do(f"release {own}"))
        context.wait(3600)

    shop.broken = {"release B"}
    shop.cancel(run := engine.start("loop"))
    shop.broken = set()
    engine.retry(run, only_undos=True) if config else engine.run(run.id)
    assert shop.released == (["C", "A", "B"] if config else ["C", "B", "A"])


def test_an_undo_is_called_with_what_it_has_a_place_for(engine, shop):
    @durable_step
    def notify(step, customer):
        released.append((step.attempt, customer))

    @transaction.atomic
    def decorated():
        released.append("decorated")

    @engine.function
    def forms(event, context):
        for undo in (notify("c-42"), decorated, give_back, lambda coupon=None: released.append(coupon)):
            context.step(lambda: "seat", undo=undo, undo_config=NO_RETRY)
        raise ValueError("No.")

    released.clear()
    engine.start("forms")
    assert released == [None, "seat", "decorated", (1, "c-42")]


def test_code_that_killed_the_replay_is_left_out_of_the_next(engine, shop):
    reached = []

    @engine.function
    def deadly(event, context):
        shop.hold(context, "seat")
        reached.append(1)
        context.wait(3600)

    run = engine.start("deadly")
    actions.cancel(ADMIN, run.id)
    invocation.close(engine.claim(), ending.Outcome("CRASHED", error=error_object("Runtime.ExitError", "Killed.")))
    engine.settle()
    assert (run.status, shop.released, reached) == ("STOPPED", ["seat"], [1])
