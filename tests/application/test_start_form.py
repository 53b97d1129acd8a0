from datetime import UTC, datetime
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from executions.models import Execution
from executions.views import input_form
from tests.application.orders import Customer, Order, Plan, Subscription
from tests.support.browser import PHONE, assert_accessible, signed_in


@pytest.fixture
def seen(engine):
    events = []

    @engine.function(example=Subscription(customer=Customer(id=1), price=Decimal("9.90")))
    def subscribe(event: Subscription, context):
        events.append(event)

    @engine.function
    def order(event: Order, context):
        events.append(event)

    @engine.function(example={"to": "someone"})
    def email(event, context):
        return None

    return events


def test_fields_and_json_show_the_same_input(engine, seen, tab):
    page = tab("/executions/", "operator", timezone_id="Europe/Paris")
    page.get_by_role("link", name="Start execution").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Function").select_option("order")
    expect(dialog.get_by_label("Total")).to_be_visible()
    dialog.get_by_label("Function").select_option("email")
    expect(dialog.get_by_label("Input")).to_have_value('{\n  "to": "someone"\n}')
    dialog.get_by_label("Function").select_option("subscribe")
    expect(dialog.get_by_label("Price")).to_have_value("9.90")
    dialog.get_by_label("Price").fill("1 019,90")
    dialog.get_by_label("Customer: Id").fill("0")
    dialog.get_by_label("Plan").select_option("pro")
    dialog.get_by_label("Start at").fill("2099-07-01T09:00")
    dialog.get_by_label("Priority").fill(" 5")
    dialog.get_by_role("button", name="Start").click()
    expect(dialog.locator(".problem")).to_have_text("Must be more than 0.")
    assert_accessible(page)
    page.set_viewport_size(PHONE)
    assert_accessible(page)

    dialog.get_by_role("button", name="Edit as JSON").click()
    text = dialog.get_by_label("Input").input_value()
    assert '"price": 1019.90' in text
    dialog.get_by_label("Input").fill(text.replace('"id": 0', '"id": 7, "nickname": "x"'))
    dialog.get_by_role("button", name="Edit as fields").click()
    expect(dialog.get_by_role("status")).to_contain_text("stays as JSON")
    dialog.get_by_label("Input").fill(text.replace('"id": 0', '"id": 7'))
    dialog.get_by_role("button", name="Edit as fields").click()
    dialog.get_by_label("Customer: Email").press("Enter")
    expect(page.get_by_text("Started.", exact=True)).to_be_visible()

    execution = Execution.objects.get()
    assert (execution.start_at, execution.priority) == (datetime(2099, 7, 1, 7, tzinfo=UTC), 5)
    page.close()
    engine.run(execution.id)
    assert seen == [Subscription(customer=Customer(id=7), price=Decimal("1019.90"), plan=Plan.PRO)]


def test_fields_from_before_a_deploy_start_nothing(engine, seen):
    client = signed_in()
    fields = client.get("/executions/start/?function=order").context["fields"]

    @engine.function(name="order")
    def deployed(event: Customer, context):
        return None

    reply = client.post("/executions/start/", {"function": "order", "fields_for": fields.digest, "input-value0": "5"})
    assert (reply.status_code, "now takes other fields" in reply.text, Execution.objects.count()) == (409, True, 0)


@pytest.mark.parametrize(
    ("value", "fits"),
    [
        ({}, True),
        ({"price": "1.500", "renewsOn": "2030-01-02", "newsletter": False, "trial": False, "tags": ["a"]}, True),
        ({"customer": {"email": None}, "price": Decimal("0.1234567890123456789012")}, True),
        ({"customer": {"email": " padded "}}, False),
        ({"customer": {"email": "two\nlines"}}, False),
        ({"customer": {"id": "1"}}, False),
        ({"customer": None}, False),
        ({"plan": "gold"}, False),
        ({"plan": {"a": 1}}, False),
        ({"trial": 1}, False),
        ({"tags": None}, False),
        ({"renewsOn": 5}, False),
        ({"price": Decimal("1e999999999")}, False),
        ([], False),
    ],
)
def test_only_an_input_that_the_fields_keep_whole_is_shown_in_them(engine, seen, value, fits):
    schema = engine.functions["subscribe", "$LATEST"].spec.input_schema
    assert bool(input_form.InputForm.showing(schema, value)) == fits
