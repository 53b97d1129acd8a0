import pytest
from playwright.sync_api import expect

from executions.engine import store
from executions.models import Execution, FunctionVersion
from tests.support.browser import assert_accessible, signed_in
from tests.support.runs import Run


def test_a_mistake_keeps_the_form_and_a_large_number_arrives_exactly(shop, engine, tab):
    page = tab("/executions/", "operator")
    page.get_by_role("link", name="Start execution").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Function").select_option("email")
    expect(dialog.get_by_label("Input")).to_have_value('{\n  "to": "someone"\n}')
    dialog.get_by_label("Input").fill('{"n": 9223372036854775807')
    dialog.get_by_label("Function").select_option("order")
    dialog.get_by_role("button", name="Start").click()
    expect(dialog.get_by_role("alert")).to_contain_text("not valid JSON")
    expect(dialog.get_by_label("Input")).to_have_value('{"n": 9223372036854775807')
    assert_accessible(page)
    assert not Execution.objects.exists()

    dialog.get_by_label("Input").press("End")
    page.keyboard.type("}")
    dialog.get_by_role("button", name="Start").click()
    expect(page.get_by_text("Started.", exact=True)).to_be_visible()
    engine.settle()
    assert Run(Execution.objects.get().id).result == {"n": 9223372036854775807}


def test_input_as_people_paste_it(shop):
    form = {"function": "order", "name": " first ", "input": '\ufeff{\r\n  "a": 1\r\n}'}
    client = signed_in()
    client.post("/executions/start/", form)
    assert store.first_event(Execution.objects.get(name="first")).payload == '{\n  "a": 1\n}'
    assert "Nothing was started" in client.post("/executions/start/", form, follow=True).text
    assert Execution.objects.count() == 1


@pytest.mark.parametrize(
    ("form", "status", "cause"),
    [
        ({"function": "nothing"}, 404, "no function named"),
        ({"name": "two words"}, 400, "letters, digits"),
        ({"name": "taken"}, 409, "with other input"),
        ({"input": '"' + "x" * 7_000_000 + '"'}, 413, "the limit is"),
    ],
)
def test_without_scripts_a_refusal_gives_the_form_back(shop, form, status, cause):
    shop.order(name="taken")
    reply = signed_in().post("/executions/start/", {"function": "order", "input": "[1234]"} | form)
    assert (reply.status_code, cause in reply.text) == (status, True)
    assert reply.context["form"]["input"] == form.get("input", "[1234]")
    assert Execution.objects.count() == 1


def test_starting_again_keeps_the_version_or_asks_for_one(scenes, admin):
    address = f"/executions/start/?from={scenes.declined(version=1).id}"
    assert admin.get(address).context["chosen"].reference == "checkout:1"
    scenes.declined(version=2)
    assert admin.get(address).context["chosen"].reference == "checkout:1"
    FunctionVersion.objects.filter(version="1").update(deployed=False)
    page = admin.get(address)
    assert page.context["chosen"] is None
    assert "ran on version 1 of checkout, which is no longer deployed" in page.text


def test_starting_again_offers_the_earlier_input(shop):
    address = f"/executions/start/?from={shop.order(amount=9223372036854775807).id}"
    assert "9223372036854775807" in signed_in().get(address).text
    assert signed_in("operator", sees_data=False).get(address).status_code == 403
