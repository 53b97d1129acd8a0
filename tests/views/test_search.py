from datetime import UTC, datetime, timedelta

import pytest
from django.http import QueryDict

from executions.database import clock
from executions.errors import Forbidden, Invalid
from executions.models import Execution
from executions.queries.search import Filters
from executions.services import actions
from tests.support.runs import ADMIN, Run

NOON = datetime(2026, 3, 31, 12, tzinfo=UTC)


def found(sees_data=True, **parameters):
    rows = Filters.parse(parameters).apply(Execution.objects.all(), sees_data=sees_data)
    return set(rows.values_list("name", flat=True))


@pytest.fixture
def orders(shop):
    return {plan: shop.order(plan, f"Order-{plan}") for plan in ("succeed", "fail", "retry", "wait", "ask")}


def test_filters_by_state(orders, engine):
    Run.start("email", name="queued")
    assert found(status=" failed,Succeeded ") == {"Order-fail", "Order-succeed"}
    assert found(function=" EMAIL ") == found(function="email:$latest") == found(waiting_for="nothing") == {"queued"}
    assert found(version="2") == set()
    assert found(waiting_for="Callback") == {"Order-ask"}
    assert found(waiting_for="anything") == {"Order-ask", "Order-wait", "Order-retry"}
    assert found(failing="yes") == found(step="charge") == {"Order-fail", "Order-retry"}
    actions.mark_handled(ADMIN, orders["fail"].id)
    assert (found(failing=True), found(handled="yes")) == ({"Order-retry"}, {"Order-fail"})
    assert found(overdue="yes") == set()
    clock.advance(60)
    assert found(overdue="yes") == {"queued"}
    assert len(found(overdue="no")) == 5


def test_filters_by_version(engine):
    for name, version in (("a", 1), ("a", 2), ("b", 1)):
        engine.function(lambda event, context: None, name=name, version=version)
        engine.start(name, name=f"{name}{version}-48213")
    assert found(version="v1") == {"a1-48213", "b1-48213"}
    assert found(function="a", version="1") == found(q="A1-48213") == {"a1-48213"}
    assert found(function="b:2") == set()


@pytest.mark.parametrize("name", ["my-function", "function"])
def test_a_function_is_named_with_its_version_or_by_its_arn(engine, name):
    engine.function(lambda event, context: None, name=name, version=2)
    arn = engine.start(name, name="wanted").row.function_arn
    assert found(function=f"{name}:2") == found(function=arn) == {"wanted"}


def test_filters_by_end_time_and_place(shop, engine):
    shop.order("fail", "old")
    engine.advance(7200)
    place = shop.order("fail", "new").row.current_place
    shop.order("fail", "elsewhere", step="ship")
    shop.order("wait", "live")
    assert found(ended_since="1h") == {"new", "elsewhere"}
    assert found(at=place) == {"old", "new"}


def test_filters_by_start_time(shop, engine):
    shop.order(name="old")
    engine.advance(7200)
    shop.order(name="new")
    assert found(since="1h") == {"new"}
    assert found(until=(clock.now() - timedelta(hours=1)).isoformat()) == {"old"}


def test_searches_names_ids_arns_and_errors(orders, shop):
    generated = shop.order().row
    assert found(q=" order-WA ") == {"Order-wait"}
    for text in (generated.name, str(generated.id).upper(), generated.id.hex, str(generated.id)[:23], generated.arn):
        assert found(q=text) == {generated.name}
    for text in ("carddeclined", "issuer said", "CardDeclined: The issuer said no."):
        assert found(q=text) == {"Order-fail", "Order-retry"}
    assert found(q="%") == found(q="Order_") == found(q="\\") == set()


def test_searches_declared_fields(shop):
    shop.order(name="number", customer={"id": 42})
    shop.order(name="text", customer={"id": "42"})
    shop.order("fail", "other", customer={"id": 421}, message="code=42")
    assert found(q="customer.id=42") == found(q='Customer.ID = "42"') == {"number", "text"}
    assert found(q="code=42") == {"other"}


def test_a_search_reveals_no_data_to_a_user_who_may_not_see_it(shop):
    shop.order("fail", "secret-order", customer={"id": 42})
    assert found(False, q="issuer") == found(False, q="customer.id=42") == set()
    assert found(False, q="secret") == {"secret-order"}
    with pytest.raises(Forbidden):
        found(False, error_type="CardDeclined")


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-31T12:00:00Z",
        "2026-03-31T14:00:00+02:00",
        "2026-03-31T14:00:00 02:00",
        "2026-03-31 07:00-0500",
        " 2026/3/31  12:00 ",
        "31.03.2026 12:00",
        "3/31/2026 12:00 PM",
        "31 Mar 2026, 12:00 UTC",
        "March 31, 2026 12:00:00.000",
        "1774958400",
    ],
)
def test_reads_a_time_however_it_is_spelled(text):
    assert Filters.parse({"since": text}).since == NOON


def test_a_date_alone_covers_its_whole_day_in_the_given_zone():
    filters = Filters.parse({"since": "2026-03-31", "until": "20260331", "tz": "Europe/Paris"})
    assert (filters.since, filters.until) == (NOON - timedelta(hours=14), NOON + timedelta(hours=10))


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"since": "03/04/2026"}, "could be 2026-03-04 or 2026-04-03"),
        ({"since": "soon"}, "not a time"),
        ({"since": "999999w"}, "not a time"),
        ({"until": "9999-12-31"}, "not a time"),
        ({"since": "1h", "until": "2h"}, "ends before"),
        ({"status": "done"}, "must be one of RUNNING"),
        ({"tz": "../nowhere"}, "not a time zone"),
        ({"parent": "7"}, "execution id"),
        ({"q": "a\x00"}, "NUL"),
        ({"q": "a" * 2000}, "limit is 1,024"),
    ],
)
def test_says_what_is_wrong(parameters, cause):
    with pytest.raises(Invalid, match=cause):
        Filters.parse(parameters)


def test_filters_survive_their_own_query_string():
    filters = Filters.parse(QueryDict("status=timed+out&status=failed&since=24h&handled=0&q=a%3Db&function=f:3"))
    assert filters.status == ("TIMED_OUT", "FAILED")
    assert Filters.parse(filters.as_query()) == filters
