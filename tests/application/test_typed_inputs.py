import json
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import TypedDict

import pytest
from django.core.management import CommandError, call_command
from pydantic import BaseModel, ConfigDict, Field, SecretStr, computed_field, field_validator

import durable_admin
from durable_admin import Cron, Invalid, durable_function
from executions.engine.starting import inputs
from executions.functions.registry import FunctionError
from executions.models import Execution, FunctionVersion
from executions.models.schedule import Tick
from executions.services import actions
from tests.application.orders import Customer, Line, Order, Plan, Subscription
from tests.support.api import Api
from tests.support.lambda_api import lambda_client, refusal
from tests.support.runs import ADMIN, Run


@pytest.fixture
def seen(engine):
    """The events that `order`, `subscribe` and the unannotated `plain` have been called with."""
    events = []

    @engine.function
    def order(event: Order, context):
        events.append(event)
        return event

    @engine.function
    def subscribe(event: "Subscription", context: "OnlyForTheTypeChecker"):  # noqa: F821
        events.append(event)
        return {"subscriptions": [event]}

    @engine.function
    def plain(event, context):
        events.append(event)

    return events


def send(engine, function, text):
    run = Run(actions.start(ADMIN, function, text).execution.id)
    engine.settle()
    return run


def test_decimals_arrive_exactly_and_other_numbers_as_usual(engine, seen):
    text = """{"total": 12345678901234567890.10, "weight": 0.50, "extra": {"n": 0.50},
        "lines": [{"sku": "a", "price": 19.90}, {"sku": "b", "price": 100000000000000000000001}]}"""
    run = send(engine, "order", text)
    (event,) = seen
    assert [str(line.price) for line in event.lines] == ["19.90", "100000000000000000000001"]
    assert (type(event.weight), type(event.extra["n"]), type(event.lines[0])) == (float, float, Line)
    assert run.result["total"] == "12345678901234567890.10"


def test_an_instance_arrives_equal(engine, seen):
    order = Order(Decimal("19.90"), [Line("a", Decimal("1E+2"))], placed=datetime(2030, 1, 2, 3, 4))  # noqa: DTZ001
    subscription = Subscription(customer=Customer(id=7), price=Decimal("9.50"), plan=Plan.PRO, renewsOn="2030-01-02")
    durable_admin.start("order", order)
    engine.settle()
    started = durable_admin.start("subscribe", subscription)
    engine.settle()
    assert seen == [order, subscription]
    assert started.result()["subscriptions"][0]["price"] == "9.50"


def test_a_model_is_sent_under_the_aliases_that_it_reads(engine):
    class Part(BaseModel):
        written: int = Field(0, serialization_alias="out")
        read: int = Field(0, validation_alias="in")

    @dataclass
    class Whole:
        parts: list[Part]

    @engine.function
    def echo(event: Whole, context):
        return event

    run = engine.complete("echo", Whole([Part(written=1, **{"in": 2})]))
    assert run.result == {"parts": [{"out": 1, "read": 2}]}


def test_a_decimal_never_silently_becomes_a_float(engine, seen):
    for function, input, place in [
        ("plain", {"a": [{"b": Decimal("19.90")}]}, r"a\[\]\.b"),
        ("order", {"total": 1, "extra": {"fee": Decimal("0.10")}}, r"extra\.fee"),
    ]:
        with pytest.raises(Invalid, match=f"Decimal at {place}, which would reach the handler as a float"):
            durable_admin.start(function, input)
    for function, input in [
        ("plain", {"whole": Decimal(3)}),
        ("plain", Line("a", Decimal("19.90"))),
        ("order", {"total": Decimal("19.90"), "weight": Decimal("0.5")}),
    ]:
        durable_admin.start(function, input)
        engine.settle()
    assert seen[:2] == [{"whole": 3}, {"sku": "a", "price": "19.90"}]
    assert (str(seen[2].total), seen[2].weight) == ("19.90", 0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"customer": {}}, "customer: In id: this field is required."),
        ({"price": "-1"}, "price: Must be more than 0."),
        ({"price": "1.005"}, "price: Must be a multiple of 0.01."),
        ({"price": "NaN"}, "price: Must be a number"),
        ({"price": None}, "price: Must be a number"),
        ({"plan": "gold"}, 'plan: Must be one of "basic", "pro".'),
        ({"renewsOn": "2030-02-30"}, "renewsOn: Must be a date"),
    ],
)
def test_a_bad_input_is_a_400_that_names_the_field(seen, change, message):
    reply = Api().post("/functions/subscribe/executions", {"input": {"customer": {"id": 1}, "price": 5} | change})
    assert (reply.status_code, message in reply.data["detail"]) == (400, True), reply.data
    assert not Execution.objects.exists()


def test_every_way_of_starting_checks_the_input(engine, seen):
    @engine.function
    def caller(event, context):
        return context.invoke("order", Order(Decimal("0.10")) if event else {}, name="call")

    @engine.function
    def again(event: Order, context):
        context.continue_as_new({"weight": 1})

    missing = "total: This field is required"
    with pytest.raises(Invalid, match=missing):
        durable_admin.signal("order", "paid", name="one", start={})
    with pytest.raises(CommandError, match=missing):
        call_command("start", "order")
    assert missing in engine.complete("caller", False).error["ErrorMessage"]
    assert missing in engine.complete("again", {"total": 1}).error["ErrorMessage"]
    client = lambda_client()
    for kind in ("Event", "DryRun"):
        refused = refusal(client.invoke, FunctionName="order", InvocationType=kind)
        assert (refused[1], missing in str(refused)) == (400, True)
    assert not Execution.objects.filter(function="order").exists()
    assert engine.complete("caller", True).result["total"] == "0.10"


def test_a_schedule_checks_its_input(durable):
    @durable_function(schedule=Cron("0 * * * *"))
    def hourly(event: Order, context):
        return None

    assert durable.run_schedules(hourly, hours=1) == []
    assert "total: This field is required" in json.dumps(list(Tick.objects.values()), default=str)


@pytest.mark.slow
def test_the_check_ends_in_time_and_lets_a_large_valid_input_through(engine, seen):
    class Note(BaseModel):
        text: str = Field(pattern="^(a+)+$")

    @engine.function
    def note(event: Note, context):
        return None

    with pytest.raises(inputs.InvalidInput, match="text: This took too long"):
        durable_admin.start("note", {"text": "a" * 60 + "!"})
    assert (
        durable_admin.start("order", {"total": 1, "lines": [{"sku": "a", "price": "1"}] * 150_000}).status == "RUNNING"
    )


def test_the_classes_own_validators_run_once_for_each_invocation(engine):
    class Payment(BaseModel):
        model_config = ConfigDict(strict=True)
        cents: int
        at: datetime
        fee: Decimal

        @field_validator("cents")
        @classmethod
        def from_euros(cls, euros):
            if euros == 13:
                raise ValueError("unlucky")
            return euros * 100

        @computed_field
        @property
        def large(self) -> bool:
            return self.cents > 100

    @engine.function
    def pay(event: Payment, context):
        context.wait(1)
        return event

    given = {"cents": 2, "at": "2030-01-01T00:00:00", "fee": 0.5}
    assert engine.complete("pay", given).result == given | {"cents": 200, "fee": "0.5", "large": True}
    assert "unlucky" in engine.complete("pay", given | {"cents": 13}).error["ErrorMessage"]


def test_defaults_are_the_same_on_every_replay_and_after_a_deploy(engine):
    def deploy(default_currency):
        @dataclass
        class Item:
            id: str = field(default_factory=lambda: uuid.uuid4().hex)
            made: datetime = field(init=False, default_factory=datetime.now)

            def __post_init__(self):
                self.id = f"item-{self.id}"

        class Cart(BaseModel):
            items: list[Item]
            id: uuid.UUID = Field(default_factory=uuid.uuid4, alias="cartId")
            currency: str = default_currency
            limit: int = None

            def model_post_init(self, _):
                labels.append(f"{self.id} {self.currency}")

        @engine.function(name="cart")
        def cart(event: Cart, context):
            events.append((event.model_dump(), event.model_fields_set, labels[-1]))
            context.wait(60)

    events, labels = [], []
    deploy("EUR")
    run = engine.start("cart", {"items": [{}, {"id": "given"}]})
    deploy("USD")
    engine.run(run.id)
    assert (run.status, len(events), events[0][1]) == ("SUCCEEDED", 2, {"items"})
    assert events[0] == events[1]
    assert [operation.type for operation in run.operations] == ["WAIT"]
    hidden = Api("viewer", sees_data=False).get(f"/executions/{run.id}/history").data
    assert "EUR" not in json.dumps(hidden)


def test_an_execution_that_began_without_conversion_goes_on_without(engine):
    def handler(event, context):
        context.wait(60)
        return type(event).__name__

    engine.function(handler, name="order")
    earlier = engine.start("order", {"total": 1})
    handler.__annotations__["event"] = Order
    engine.function(handler, name="order")
    later = engine.complete("order", {"total": 1})
    assert (earlier.result, later.result) == ("dict", "Order")


class Shape(TypedDict):
    total: int


@pytest.mark.parametrize("annotation", [dict, Shape, list[Line], Order | None, Decimal, "NotImported", "not python"])
def test_any_other_annotation_changes_nothing(engine, annotation):
    def handler(event, context):
        return event

    handler.__annotations__["event"] = annotation
    engine.function(handler, name="echo")
    assert FunctionVersion.objects.get().input_schema is None
    assert engine.complete("echo", {"total": "x"}).result == {"total": "x"}


def test_what_json_cannot_carry_is_refused_by_name(engine, seen):
    class Login(BaseModel):
        password: SecretStr

    @dataclass
    class Holder:
        thing: Api

    with pytest.raises(Invalid, match="holds a SecretStr"):
        durable_admin.start("plain", Login(password="hunter2"))
    with pytest.raises(Invalid, match="Holder holds a value that has no JSON form"):
        durable_admin.start("plain", Holder(object()))

    def held(event: Holder, context):
        return None

    with pytest.raises(FunctionError, match=r"'held': the class .* cannot be built from JSON"):
        engine.function(held)
