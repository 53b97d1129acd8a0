"""Values that a typed input or a step's result could change without anyone noticing."""

import decimal
import json
from dataclasses import dataclass
from datetime import time, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from executions.services import actions
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN, Run

LETTERS = list("abcdefghijklmnop")


class Shelf(BaseModel, frozen=True):
    skus: frozenset[str]


@dataclass(frozen=True)
class Stock:
    skus: set[str]
    shelves: dict[str, list[tuple[Shelf, int]]]


class Price(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    net: Decimal = Field(Decimal(0), alias="netAmount")
    tax: Decimal = Field(Decimal(0), validation_alias=AliasChoices("tax", "vat"))
    weight: float = Field(0, alias="weightKg")
    notes: dict[str, Any] = {}


def test_an_inputs_sets_have_an_order_that_does_not_depend_on_the_process(engine):
    @engine.function
    def count(event: Stock, context):
        return [list(event.skus), list(event.shelves["north"][0][0].skus)]

    backwards = LETTERS[::-1]
    run = engine.complete("count", {"skus": backwards, "shelves": {"north": [[{"skus": backwards}, 1]]}})
    assert run.result == [LETTERS, LETTERS]


def test_a_decimal_is_exact_under_each_name_that_its_field_accepts(engine):
    @engine.function
    def price(event: Price, context):
        return [str(event.net), str(event.tax), event.weight, event.notes]

    long = "12345678901234567.891"
    text = json.dumps({"net": "N", "vat": "N", "weight": "N", "notes": {"a": "N"}}).replace('"N"', long)
    run = Run(actions.start(ADMIN, "price", text).execution.id)
    engine.settle()
    assert run.result == [long, long, float(long), {"a": float(long)}]


def test_a_duration_does_not_depend_on_the_handlers_decimal_precision(engine):
    duration = timedelta(days=30, seconds=7, microseconds=1)

    @engine.function
    def term(event, context):
        with decimal.localcontext(prec=4):
            return context.step(lambda: duration) == duration

    assert engine.complete("term").result is True


def test_a_time_does_not_silently_lose_its_zone(engine):
    @engine.function
    def opening(event, context):
        context.step(lambda: time(9, tzinfo=ZoneInfo("Europe/Paris")), config=NO_RETRY)

    assert "would lose its zone, Europe/Paris" in engine.complete("opening").error["ErrorMessage"]
