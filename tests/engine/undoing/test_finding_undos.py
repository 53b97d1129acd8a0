"""The replay that finds the undos must give each the values of its own step, wherever that step is."""

import functools
from contextlib import suppress
from dataclasses import dataclass

import pytest
from aws_durable_execution_sdk_python import config as sdk
from aws_durable_execution_sdk_python import durable_step

from executions.engine import store
from executions.handlers.lambda_context import LambdaContext
from executions.handlers.sdk import driver
from tests.support.engine import NO_RETRY


@dataclass
class Seat:
    row: int


def cancelled(engine, shop, body):
    @engine.function
    def flow(event, context):
        body(context)
        context.wait(3600)

    shop.cancel(run := engine.start("flow"))
    assert (run.status, run.row.failed_undos) == ("STOPPED", 0), [row.error for row in run.operations]
    return run


def test_each_turn_of_a_loop_keeps_its_variables(engine, shop):
    def body(context):
        def give_back():
            shop.do(f"release helper {item}")

        for item in "ab":
            context.step(lambda: 1, undo=lambda _: shop.do(f"release closure {item}"))  # noqa: B023
            context.step(lambda: 1, undo=lambda item=item: shop.do(f"release default {item}"))
            context.step(lambda: 1, undo=functools.partial(lambda then, _: then(), give_back))
            own = context.step(item.upper, undo=lambda: shop.do(f"release assigned {item}{own}"))  # noqa: B023

    cancelled(engine, shop, body)
    assert shop.released == [
        *("assigned bB", "helper b", "default b", "closure b"),
        *("assigned aA", "helper a", "default a", "closure a"),
    ]


def test_an_undo_gets_the_result_as_the_step_returned_it(engine, shop):
    def body(context):
        seat = context.step(lambda: Seat(1), undo=shop.effects.append)
        seat.row = 2
        shop.hold(context, "room")

    cancelled(engine, shop, body)
    assert shop.effects[-1] == Seat(1)


def test_an_undo_may_be_async_or_a_durable_step_and_may_log_and_return_anything(engine, shop):
    async def release(seat):
        return shop.do(f"release {seat}") and object()

    @durable_step
    def release_step(step, seat):
        shop.do(f"release {seat}")

    def body(context):
        context.step(lambda: "a", undo=release)
        context.step(lambda: "b", undo=release_step)
        context.step(lambda: "c", undo=lambda seat: context.logger.info("Giving back %s", seat))

    assert cancelled(engine, shop, body).logs == ["Giving back c"]
    assert shop.released == ["b", "a"]


def test_only_contexts_that_hold_an_undo_are_entered_and_their_recorded_outcome_stands(engine, shop):
    entered, outcomes = [], iter(["recorded", "another"])

    def holding(child):
        child.run_in_child_context(lambda inner: shop.hold(inner, "deep"))
        return next(outcomes)

    def failing(child):
        shop.hold(child, "in failed")
        raise ValueError("No.")

    def body(context):
        context.run_in_child_context(lambda child: entered.append(1))
        outcome = context.run_in_child_context(holding)
        with suppress(Exception):
            context.run_in_child_context(failing)
        context.run_in_child_context(lambda child: shop.hold(child, "large") * 100_000)
        context.step(lambda: 1, undo=lambda: shop.do(f"release {outcome}"))

    cancelled(engine, shop, body)
    assert (shop.released, entered) == (["recorded", "large", "in failed", "deep"], [1])


@pytest.mark.parametrize("nesting", list(sdk.NestingType))
@pytest.mark.parametrize("ending", ["succeeds", "too large", "one fails", "one waits"])
def test_every_item_of_a_map_is_undone(engine, shop, nesting, ending):
    def book(child, item, index, items):
        shop.hold(child, item)
        if item == "c" and ending == "one fails":
            raise ValueError("No.")
        if item == "c" and ending == "one waits":
            child.wait(60)
        return item * (100_000 if ending == "too large" else 1)

    def body(context):
        context.map("abc", book, config=sdk.MapConfig(max_concurrency=1, nesting_type=nesting))
        shop.hold(context, "after")

    cancelled(engine, shop, body)
    assert shop.released == [*["after"] * (ending != "one waits"), "c", "b", "a"]


def test_an_abandoned_branch_is_undone(engine, shop):
    def loses(branch):
        shop.hold(branch, "loser")
        branch.wait(3600)

    @engine.function
    def race(event, context):
        first = sdk.ParallelConfig(completion_config=sdk.CompletionConfig.first_successful())
        context.parallel([lambda branch: branch.wait_for_callback(lambda _: None), loses], config=first)
        raise ValueError("No.")

    engine.answer(run := engine.start("race"))
    assert (run.status, shop.released) == ("FAILED", ["loser"])
    assert [row.type for row in run.operations if row.abandoned] == ["CONTEXT", "WAIT"]


@pytest.fixture
def changed(engine, shop):
    """An execution whose middle step is renamed, or loses its undo, when `changes` says so."""
    changes = set()

    @engine.function
    def changing(event, context):
        shop.hold(context, "seat")
        undo = None if "no undo" in changes else lambda room: shop.do(f"release {room}")
        context.step(lambda: "room", name="suite" if "renamed" in changes else "room", undo=undo)
        shop.hold(context, "car")
        context.wait(3600)

    run = engine.start("changing")

    def check():
        started = store.first_event(row := run.row)
        return driver.check_undos(changing, row, run.operations, started.payload, LambdaContext(row, started))

    return run, changes, check


@pytest.mark.parametrize(("change", "released"), [("renamed", ["seat"]), ("no undo", ["car", "seat"])])
def test_an_undo_that_is_not_found_fails_and_the_replay_check_says_so_first(engine, shop, changed, change, released):
    run, changes, check = changed
    assert not check().is_mismatch
    changes.add(change)
    assert "'room'" in check().error["ErrorMessage"]

    shop.cancel(run)
    assert shop.released == released
    assert run.operation("undo room").error["ErrorType"].endswith("UndoNotFound")

    changes.clear()
    engine.retry(run, only_undos=True)
    assert (sorted(shop.released), run.row.failed_undos) == (["car", "room", "seat"], 0)


def test_steps_that_traded_places_are_not_undone_with_each_others_results(engine, shop):
    steps = [
        {"func": lambda: shop.do("seat"), "undo": lambda seat: shop.do(f"release seat {seat}")},
        {"func": lambda: shop.do("room"), "undo": lambda room: shop.do(f"release room {room}")},
    ]

    @engine.function
    def swapped(event, context):
        for step in steps:
            context.step(**step)
        context.wait(3600)

    run = engine.start("swapped")
    steps.reverse()
    shop.cancel(run)
    assert (shop.released, run.row.failed_undos) == ([], 2)


def test_an_undo_cannot_use_the_context(engine):
    @engine.function
    def nested(event, context):
        context.step(lambda: 1, name="seat", undo=lambda: context.wait(1), undo_config=NO_RETRY)
        raise ValueError("No.")

    assert "cannot use the context" in engine.start("nested").operation("undo seat").error["ErrorMessage"]
