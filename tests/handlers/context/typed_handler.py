"""A user's handler, for mypy to check. An ignore comment marks a mistake that it must find."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import assert_type

from aws_durable_execution_sdk_python.types import StepContext

from durable_admin import Context, Limit, Signal, durable_function


@dataclass
class Seat:
    row: int


def reserve() -> Seat:
    return Seat(1)


def release(seat: Seat) -> None:
    pass


async def fetch(step: StepContext) -> str:
    return str(step.attempt)


async def count(text: str) -> int:
    return len(text)


@durable_function
def handler(event: Seat, context: Context) -> int:
    assert_type(context.step(reserve, undo=release), Seat)
    assert_type(context.step(lambda: reserve(), name="reserve", undo=lambda seat: release(seat)), Seat)
    assert_type(context.step(lambda step: step.attempt, limit=Limit("model", rate=1)), int)
    assert_type(context.step(fetch), str)
    assert_type(context.step(lambda: count("a")), int)
    assert_type(context.run_in_child_context(lambda child: child.now()), datetime)
    assert_type(context.map([event], lambda item, seat, index, seats: seat.row).get_results(), list[int])
    assert_type(context.wait_for_signal("paid", timeout=timedelta(days=1)), Signal | None)
    context.wait_for_callback(lambda callback_id: print(callback_id))
    context.wait_until("tomorrow")  # type: ignore[arg-type]
    return context.step(reserve).column  # type: ignore[attr-defined]


def seat_branch(context: Context) -> Seat:
    return reserve()


def branches(context: Context) -> None:
    assert_type(context.parallel([seat_branch, seat_branch]).get_results(), list[Seat])
