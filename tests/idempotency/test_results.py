import enum
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from dateutil.tz import tzutc
from django.contrib.auth.models import Group
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from durable_admin import idempotent
from executions.idempotency import results
from executions.idempotency.errors import ResultNotStored


class Size(enum.IntEnum):
    SMALL = 1


class Point(NamedTuple):
    x: int
    y: Decimal


@dataclass(frozen=True, slots=True)
class Parcel:
    size: Size
    at: Point


class Invoice(BaseModel):
    total: Decimal
    note: str = ""


VALUES = [
    *(None, 0, False, "", 1.0, -0.0, float("inf"), float("nan"), 2**200, "\x00\ud800\uffff", b"\xff", bytearray(b"a")),
    *([], (), {}, [1, (2, [3])], {1: "a", (2, 3): None}, {"b": 1, "a": 2}, ["tuple", 1], {1}, frozenset({(1, 2)})),
    *(OrderedDict(a=1), Counter("aab"), deque([1], 5), Decimal("1.10"), Fraction(1, 3), 1j, UUID(int=5), Path("/a")),
    *(date(2030, 1, 2), time(3, 4, tzinfo=UTC), timedelta(days=-1, microseconds=1), datetime.min),  # noqa: DTZ901
    datetime(2030, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=1),
    datetime(2030, 1, 1, tzinfo=timezone(timedelta(hours=5, minutes=30))),
    *(Parcel(Size.SMALL, Point(1, Decimal(2))), Invoice(total=Decimal("9.90"))),
]


def twice(value, **options):
    """Two calls' outcomes, and how often the work ran."""
    runs, outcomes = [], []

    @idempotent(key="id", scope="twice", **options)
    def handle(message):
        runs.append(message)
        return value

    for _ in range(2):
        try:
            outcomes.append(handle({"id": 1}))
        except ResultNotStored as error:
            outcomes.append(error)
    return *outcomes, len(runs)


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_duplicates_result_is_equal_in_value_and_type(engine, value):
    first, second, runs = twice(value)
    assert first is value
    assert (type(second), repr(second), runs) == (type(value), repr(value), 1)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.decimals() | st.dates(),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner),
        max_leaves=10,
    )
)
def test_nested_values_come_back_as_they_were(value):
    assert repr(results.read(results.write(value))) == repr(value)


def test_another_librarys_time_zone_comes_back_as_its_offset(engine):
    first, second, _ = twice({"LastModified": datetime(2030, 1, 1, tzinfo=tzutc())})
    assert second == first


def test_a_model_instance_is_read_again_from_its_table(engine):
    @idempotent(key="@", atomic=True)
    def create(name):
        return Group.objects.create(name=name)

    assert create("finance") == create("finance") == Group.objects.get()
    Group.objects.all().delete()
    with pytest.raises(ResultNotStored, match="cannot be read back: DoesNotExist"):
        create("finance")
    assert not Group.objects.exists()


def local_dataclass():
    @dataclass
    class Local:
        secret: str

    return Local("a secret")


def circular():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: {"a": [object()]}, "the type object is not supported"),
        (lambda: defaultdict(list), "the type defaultdict is not supported"),
        (local_dataclass, "not defined at the top of a module"),
        (circular, "RecursionError"),
        (lambda: "x" * 7_000_000, "the limit is 6,291,456"),
    ],
)
def test_a_result_that_cannot_be_stored_is_an_error_and_the_work_is_not_repeated(engine, atomic, make, cause):
    first, second, runs = twice(make(), atomic=atomic)
    assert cause in str(first)
    assert "secret" not in str(first)
    assert (str(second), runs) == (str(first), 1)


@pytest.mark.parametrize("name", ["this:s", "os:system", "subprocess:Popen"])
def test_reading_builds_only_the_listed_kinds(name):
    with pytest.raises(results.Unsupported):
        results.read(f'["object","{name}","true"]')
