"""What steps, contexts and map items of a @durable_function can return."""

import enum
import json
import os
import subprocess
import sys
from collections import OrderedDict, namedtuple
from dataclasses import InitVar, dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from http import HTTPStatus
from typing import Generic, NamedTuple, TypeVar
from uuid import UUID

import pydantic
import pytest
from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import Duration, MapConfig, NestingType, StepConfig
from aws_durable_execution_sdk_python.exceptions import SerDesError
from aws_durable_execution_sdk_python.serdes import ExtendedTypeSerDes, JsonSerDes, SerDesContext
from aws_durable_execution_sdk_python.waits import WaitForConditionConfig, WaitForConditionDecision
from django.contrib.auth.models import Group
from hypothesis import given, settings
from hypothesis import strategies as st

from executions import limits
from executions.errors import MISMATCH
from executions.formats import payloads, values
from executions.handlers.result_classes import ResultClasses
from executions.handlers.sdk.results import Results
from tests.handlers.deploys import Deploys

T = TypeVar("T")


class Plan(enum.Enum):
    BASIC = 1
    PRO = 2


class Colour(enum.StrEnum):
    RED = "red"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: int = 0


@dataclass(frozen=True, slots=True)
class Line:
    price: Decimal
    plan: Plan = Plan.BASIC


@dataclass
class Order:
    lines: list[Line]
    by_number: dict[int, Point]
    cents: int
    factor: InitVar[int] = 100

    def __post_init__(self, factor):
        self.cents *= factor
        self.label = f"{self.cents} cents"

    @cached_property
    def client(self):
        return object()


class Customer(pydantic.BaseModel, extra="allow"):
    name: str = pydantic.Field(alias="fullName")
    site: pydantic.HttpUrl | None = None
    order: Line | None = None
    trial: timedelta = timedelta(days=14)

    @pydantic.field_validator("name")
    @classmethod
    def greet(cls, name):
        return f"Dr {name}"


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Tags(pydantic.RootModel[list[str]]):
    pass


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


LINE = Line(Decimal("19.90"), Plan.PRO)
SHOWN_LINE = {"price": "19.90", "plan": 2}
CASES = [
    (Plan.PRO, 2),
    ([Colour.RED, HTTPStatus.OK], ["red", 200]),
    (Access.READ | Access.WRITE, 3),
    (Point(1, 2), [1, 2]),
    ({3, 1}, [1, 3]),
    ({"b", "a"}, ["a", "b"]),
    (frozenset({Plan.PRO, Plan.BASIC}), [1, 2]),
    (set(), []),
    ({Plan.PRO: 1, (1, 2): 2, date(2030, 1, 2): 3}, {"2": 1, "[1, 2]": 2, "2030-01-02": 3}),
    ([timedelta(days=-1, microseconds=5), timedelta(100), time(9)], ["-PT86399.999995S", "PT8640000S", "09:00:00"]),
    (LINE, SHOWN_LINE),
    (Order([LINE], {7: Point(1)}, 2), {"lines": [SHOWN_LINE], "by_number": {"7": [1, 0]}, "cents": 200}),
    (
        Customer(fullName="No", site="https://example.com", order=LINE, vip=True),
        {"name": "Dr No", "site": "https://example.com/", "order": SHOWN_LINE, "trial": "PT1209600S", "vip": True},
    ),
    (Page[Line](items=[LINE]), {"items": [SHOWN_LINE]}),
    (Tags(["a"]), ["a"]),
]
RESULTS = Results(ResultClasses(lambda event, context: None), lambda *_: None)


def store(value):
    return RESULTS.serialize(value, SerDesContext())


def load(text):
    return RESULTS.deserialize(text, SerDesContext())


@pytest.mark.parametrize(("value", "shown"), CASES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_as_it_was_and_is_shown_plainly(value, shown):
    text = store(value)
    assert load(text) == value
    assert isinstance(value, type(load(text))) or isinstance(load(text), type(value))
    assert store(load(text)) == text
    assert json.loads(payloads.dump(values.of_operation("STEP", text))) == shown


def test_an_object_keeps_what_its_construction_worked_out():
    order = Order([], {}, 2)
    assert order.client
    assert vars(load(store(order))) == {"lines": [], "by_number": {}, "cents": 200, "label": "200 cents"}
    assert load(store(Customer(fullName="No"))).model_dump(exclude_unset=True) == {"name": "Dr No"}


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | st.uuids()
    | st.decimals(allow_nan=False)
    | st.dates()
    | st.datetimes()
)
KEYS = st.text() | st.integers() | st.none() | st.sampled_from("tvc")


@settings(max_examples=60, deadline=None)
@given(st.recursive(SCALARS, lambda of: st.lists(of) | st.tuples(of, of) | st.dictionaries(KEYS, of), max_leaves=8))
def test_what_the_sdk_can_store_is_stored_and_read_as_it_does(value):
    sdk = ExtendedTypeSerDes()
    assert (text := store(value)) == sdk.serialize(value)
    assert repr(load(text)) == repr(sdk.deserialize(text))


def test_a_subclass_that_cannot_be_named_is_still_stored_as_its_base_type():
    row, level = namedtuple("Row", "id")(1), enum.IntEnum("Level", "LOW").LOW
    value = [row, level, OrderedDict(a=bytearray(b"x")), UUID(int=1), datetime(2030, 1, 1, tzinfo=UTC)]
    assert store(value) == ExtendedTypeSerDes().serialize(value)


def made_in_a_step():
    @dataclass
    class Hidden:
        pass

    return Hidden()


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: {"rows": [Group(name="a")]}, "Group is a Django model"),
        (lambda: Line(Group(name="a")), "Return its primary key"),
        (made_in_a_step, "Define it at the top of a module"),
        (lambda: Login(password="hunter2"), "in Login.password"),
        (object, "Unsupported type"),
    ],
)
def test_what_could_not_come_back_the_same_is_refused(make, said):
    with pytest.raises(SerDesError, match=said) as refusal:
        store(make())
    assert type(refusal.value) is SerDesError


@pytest.mark.parametrize("tag", ["enum", "dataclass", "model", "named_tuple"])
@pytest.mark.parametrize("name", ["this:s", "builtins:print", "decimal:Decimal", "tabnanny:NannyNag", ":"])
@pytest.mark.slow
def test_stored_text_can_neither_import_nor_call(tag, name):
    before = set(sys.modules)
    with pytest.raises(ValueError, match="the code has no class"):
        load(json.dumps({"t": tag, "c": name, "v": {"t": "s", "v": "1"} if tag == "enum" else {}}))
    assert not {"this", "tabnanny"} & (set(sys.modules) - before)


def test_a_set_is_looped_over_in_the_same_order_in_every_process():
    code = "from executions.handlers.result_objects import build_set; print(*build_set(list('hgfedcba'), frozen=False))"
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"a b c d e f g h\n"


@pytest.mark.parametrize("nesting", NestingType)
def test_every_kind_of_operation_gives_the_same_on_the_first_run_and_on_replay(engine, nesting):
    seen, everything = [], [value for value, _ in CASES]

    @dataclass
    class Around:
        number: int

    @engine.function
    def flow(event, context):
        @dataclass
        class Inside:
            number: int

        def item(branch, value, *_):
            return branch.step(lambda: value)

        stop = WaitForConditionConfig(
            lambda state, attempt: WaitForConditionDecision(attempt < 2, Duration(1)), Point(0)
        )
        results = [
            context.step(lambda: everything, name="step"),
            context.run_in_child_context(lambda child: item(child, everything)),
            context.map(everything, item, name="map", config=MapConfig(nesting_type=nesting)).get_results(),
            *context.parallel([lambda branch: everything]).get_results(),
        ]
        seen.append(results == [everything] * 4)
        seen.append(context.step(lambda: (Around(1), Inside(2))) == (Around(1), Inside(2)))
        polled = context.wait_for_condition(lambda point: point._replace(x=point.x + 1), stop)
        context.wait(1)
        return polled.x

    run = engine.complete("flow")
    assert (run.result, seen) == (2, [True] * 6)
    assert run.result_of("step") == [item["result"] for item in run.result_of("map")["all"]] == [s for _, s in CASES]


def test_a_steps_own_serdes_is_used(engine):
    config = StepConfig(serdes=JsonSerDes())
    engine.function(lambda event, context: context.step(lambda: {"a": Point(1)}, "a", config), name="flow")
    assert engine.start("flow").operation("a").result == '{"a": [1, 0]}'


def test_a_handler_written_for_lambda_keeps_lambdas_types_and_sizes(engine):
    made = {"point": Point(1), "line": LINE, "large": "x" * limits.OPERATION_BYTES}
    handler = durable_execution(lambda event, context: type(context.step(lambda _: made[event])).__name__)
    engine.register(handler, name="flow")
    assert engine.start("flow", "point").result == "tuple"
    assert "Unsupported type" in engine.start("flow", "line").error["ErrorMessage"]
    assert "the limit is 1,048,576 bytes" in engine.start("flow", "large").error["ErrorMessage"]


def test_step_results_and_invokes_can_be_as_large_as_an_input(engine):
    size = limits.RESULT_BYTES - 2
    engine.function(lambda event, context: event, name="echo")
    engine.function(lambda event, context: len(context.invoke("echo", context.step(lambda: "x" * size))), name="flow")
    assert engine.complete("flow").result == size


def test_an_invokes_input_can_be_a_dataclass(engine):
    engine.function(lambda event, context: event, name="echo")
    engine.function(lambda event, context: context.invoke("echo", {"line": LINE}), name="flow")
    assert engine.complete("flow").result == {"line": SHOWN_LINE}


def test_an_async_undo_gets_its_steps_result_as_an_object(engine):
    released = []

    async def release(line):
        released.append(line)

    @engine.function
    def flow(event, context):
        batch = context.map([LINE], lambda item, line, *_: item.step(lambda: line, undo=release))
        raise ValueError(batch.get_results()[0].plan.name)

    assert (engine.complete("flow").error["ErrorMessage"], released) == ("PRO", [LINE])


# ---- deploys

BASES = {
    "dataclass": "from dataclasses import dataclass\n@dataclass\nclass Seat:",
    "model": "from pydantic import BaseModel\nclass Seat(BaseModel):",
    "named tuple": "from typing import NamedTuple\nclass Seat(NamedTuple):",
}
BODY = (
    "try: seat = context.step(lambda: charge() and interrupt() or Seat(row=1, old=2), name='reserve')",
    "except Exception: return 'caught'",
    "context.step(ship)",
    "return repr(seat)",
)


def seat(base, *fields):
    return "\n    ".join([BASES[base], *fields])


@pytest.mark.parametrize(("was", "now"), [*zip(BASES, BASES, strict=True), ("dataclass", "model")])
def test_a_field_can_be_added_with_a_default_or_removed(engine, tmp_path, was, now):
    deploys = Deploys(engine, tmp_path)
    run = deploys.start(*BODY, above=seat(was, "row: int", "old: int"))
    deploys.resume(run, *BODY, above=seat(now, "row: int", "aisle: bool = False"))
    assert (run.result, deploys.ran) == ("Seat(row=1, aisle=False)", ["charge", "ship"])


@pytest.mark.parametrize("base", BASES)
def test_a_result_that_no_longer_fits_is_a_mismatch_and_is_kept_for_a_retry(engine, tmp_path, base):
    deploys = Deploys(engine, tmp_path)
    run = deploys.start(*BODY, above=seat(base, "row: int", "old: int"))
    deploys.resume(run, *BODY, above=seat(base, "row: int", "aisle: bool"))
    assert run.error["ErrorType"] == MISMATCH
    assert "Seat.aisle. Give that field a default" in run.error["ErrorMessage"]
    deploys.deploy(*BODY, above=seat(base, "row: int", "aisle: bool = True"))
    engine.retry(run)
    assert (run.result, deploys.ran) == ("Seat(row=1, aisle=True)", ["charge", "ship"])


def test_a_class_that_only_the_steps_body_imports_is_found_by_a_new_process(engine, tmp_path, monkeypatch):
    (tmp_path / "lazy_seats.py").write_text(seat("dataclass", "row: int"))
    monkeypatch.syspath_prepend(tmp_path)

    def reserve():
        from lazy_seats import Seat

        return Seat(7)

    @engine.function
    def flow(event, context):
        reserved = context.step(reserve)
        context.wait(1)
        return reserved.row

    run = engine.start("flow")
    del sys.modules["lazy_seats"]
    engine.run(run.id)
    assert run.result == 7
