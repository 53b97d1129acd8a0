"""What is recorded about an operation's place in the code, and in a map."""

import inspect
from functools import partial

import pytest
from aws_durable_execution_sdk_python.config import MapConfig, NestingType

from executions.models import Operation


def process_payment(*arguments):
    return 1


def through_a_helper(context, work):
    return context.step(lambda: work())


def rows(run, **wanted):
    return list(Operation.objects.filter(execution_id=run.id, **wanted).order_by("sequence"))


def test_an_unnamed_step_is_labelled_with_what_it_calls(engine):
    @engine.function
    def pay(event, context):
        context.step(lambda: process_payment(event))
        context.step(lambda: str(process_payment(event).bit_length()))
        context.step(process_payment)
        context.step(partial(process_payment, event))
        through_a_helper(context, lambda: process_payment())
        for work in [process_payment]:
            context.step(work)
        context.step(lambda: process_payment(), name="named")
        context.step(lambda: 1)

    run = engine.start("pay")
    assert [row.label for row in rows(run)] == ["process_payment"] * 6 + ["named", "unnamed Step"]
    first = inspect.unwrap(pay).__code__.co_firstlineno + 2
    lines = [first + offset for offset in (0, 1, 2, 3, 4, 6, 7, 8)]
    assert [row.option("source") for row in rows(run)] == [f"tests/handlers/test_origins.py:{line}" for line in lines]
    assert "process_payment" not in str(list(run.row.events.values()))


@pytest.mark.parametrize("nesting", NestingType)
def test_a_map_records_its_size_and_each_items_index(engine, nesting):
    @engine.function
    def fan(event, context):
        def item(child, value, *_):
            child.step(lambda: value, name=value)
            child.parallel([lambda branch: branch.wait(1), lambda branch: None])

        context.map(list("abcde"), item, config=MapConfig(max_concurrency=2, nesting_type=nesting))

    run = engine.start("fan")
    assert [row.option("size") for row in rows(run) if row.is_batch] == [5, 2, 2]
    indexed = rows(run, sub_type="Step" if nesting is NestingType.FLAT else "MapIteration")
    names = ["a", "b"] if nesting is NestingType.FLAT else ["map-item-0", "map-item-1"]
    assert {row.name: row.option("index") for row in indexed} == {names[0]: 0, names[1]: 1}
    assert sorted(row.option("index") for row in rows(run, sub_type="ParallelBranch")) == [0, 0, 1, 1]
    assert [row.option("index") for row in rows(run, type="WAIT")] == [None, None]
