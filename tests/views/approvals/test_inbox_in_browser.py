import pytest
from playwright.sync_api import expect

from executions.services import actions
from tests.support.browser import PHONE, assert_accessible
from tests.support.runs import ADMIN
from tests.views.scenes import act, url

pytestmark = pytest.mark.slow

ACCOUNT = {"type": "object", "required": ["account"], "properties": {"account": {"type": "integer", "minimum": 1}}}


def card(page, title):
    return page.get_by_role("article", name=title)


def test_approving_on_a_phone_keeps_a_large_number_and_other_cards_text(engine, scenes, tab):
    run = scenes.approval("Pay out?", schema=ACCOUNT)
    scenes.approval("Another")
    page = tab("/approvals/", "approver", viewport=PHONE, color_scheme="dark")
    paying = card(page, "Pay out?")
    card(page, "Another").get_by_label("Comment").fill("Half ty")
    paying.get_by_label("Account").fill("0")
    paying.get_by_label("Account").press("Enter")
    paying.get_by_role("button", name="Approve").click()
    expect(paying).to_contain_text("Must be at least 1.")
    assert_accessible(page)

    scenes.approval("Newcomer")
    expect(card(page, "Newcomer")).to_be_visible()
    expect(paying).to_contain_text("Must be at least 1.")
    paying.get_by_label("Account").fill("9223372036854775807")
    paying.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Approved: Pay out?")).to_be_visible()
    expect(paying).to_contain_text("You approved this")
    expect(card(page, "Another").get_by_label("Comment")).to_have_value("Half ty")
    engine.settle()
    assert run.result["values"] == {"account": 9223372036854775807}


def test_rejecting_several(engine, scenes, tab):
    runs = [scenes.approval(f"Request {number}") for number in range(3)]
    page = tab("/approvals/", "approver")
    page.get_by_label("Select all").check()
    page.get_by_label("Select Request 2").uncheck()
    page.get_by_label("Comment for all").fill("x" * 2000)
    page.get_by_role("button", name="Reject selected").click()
    expect(page.get_by_text("The comment for all has 2,000 characters")).to_be_visible()
    expect(page.get_by_label("Comment for all")).to_have_value("x" * 2000)
    page.get_by_label("Comment for all").fill("Over budget")
    page.get_by_role("button", name="Reject selected").click()
    expect(page.get_by_text("You rejected this")).to_have_count(2)
    engine.settle()
    assert [run.result["why"] for run in runs[:2]] == ["Over budget"] * 2
    page.get_by_role("link", name="Decided").click()
    expect(page.get_by_role("cell", name="Over budget")).to_have_count(2)
    assert_accessible(page)


def test_no_answer_and_no_refresh_brings_another_request_under_the_pointer(scenes, tab):
    mine, taken, large = (scenes.approval(f"Pay {amount}", timeout=amount * 60) for amount in (30, 40, 95_000))
    page = tab("/approvals/", "approver", viewport={"width": 1440, "height": 1200})
    buttons = page.locator("article button[name=approve]")
    places = [button.bounding_box() for button in buttons.all()]
    card(page, "Pay 30").get_by_role("button", name="Approve").dblclick(delay=120)
    expect(card(page, "Pay 30")).to_contain_text("You approved this")

    buttons.nth(1).hover()
    actions.fail_callback(ADMIN, taken.callbacks[0], comment="A long comment. " * 60)
    scenes.approval("More urgent", timeout=60)
    expect(card(page, "Pay 40")).to_contain_text("test-admin rejected this")
    expect(card(page, "More urgent")).to_be_visible()
    assert [button.bounding_box() for button in buttons.all()[:3]] == places
    expect(buttons.nth(1)).to_be_disabled()
    assert (mine.callbacks, len(large.callbacks)) == ([], 1)
    assert_accessible(page)

    page.get_by_role("link", name="Show only what still waits").click()
    expect(page.get_by_role("article")).to_have_count(2)


def test_resolving_from_the_execution_page(engine, scenes, tab):
    approved, rejected = scenes.callback(), scenes.callback()
    page = tab(url(approved), "operator")
    act(page, "Resolve callback", "Approve", Result='{"id": 9223372036854775807}')
    page.goto(url(rejected))
    act(page, "Resolve callback", "Reject", Comment="Wrong signer")
    engine.settle()
    assert approved.result == '{"id": 9223372036854775807}'
    expect(page.locator("#why")).to_contain_text("signature was rejected (Rejected): Wrong signer")

    page.goto(url(stopped := scenes.callback()))
    page.get_by_role("link", name="Resolve callback").click()
    expect(page.get_by_role("dialog").get_by_role("button", name="Approve")).to_be_enabled()
    actions.stop(ADMIN, stopped.id)
    expect(page.get_by_role("dialog")).to_contain_text("Its execution was stopped before anyone answered.")
    expect(page.get_by_role("dialog").get_by_role("button", name="Approve")).to_be_disabled()
