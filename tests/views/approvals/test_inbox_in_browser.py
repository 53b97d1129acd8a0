from playwright.sync_api import expect

from executions.services import actions
from tests.support.browser import PHONE, assert_accessible
from tests.support.runs import ADMIN
from tests.views.scenes import act, url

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
    expect(paying).to_contain_text("0 is less than the minimum of 1")
    assert_accessible(page)

    scenes.approval("Newcomer")
    expect(card(page, "Newcomer")).to_be_visible()
    expect(paying).to_contain_text("0 is less than the minimum of 1")
    paying.get_by_label("Account").fill("9223372036854775807")
    paying.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Approved: Pay out?")).to_be_visible()
    expect(paying).to_have_count(0)
    expect(card(page, "Another").get_by_label("Comment")).to_have_value("Half ty")
    engine.settle()
    assert run.result["values"] == {"account": 9223372036854775807}


def test_rejecting_several(engine, scenes, tab):
    runs = [scenes.approval(f"Request {number}") for number in range(3)]
    page = tab("/approvals/", "approver")
    page.get_by_label("Select all").check()
    page.get_by_label("Select Request 2").uncheck()
    page.get_by_label("Comment for all").fill("Over budget")
    page.get_by_role("button", name="Reject selected").click()
    expect(page.get_by_role("article")).to_have_count(1)
    engine.settle()
    assert [run.result["why"] for run in runs[:2]] == ["Over budget"] * 2
    page.get_by_role("link", name="Decided").click()
    expect(page.get_by_role("cell", name="Over budget")).to_have_count(2)
    assert_accessible(page)


def test_the_slower_of_two_people_is_told_who_answered(scenes, tab):
    run = scenes.approval("Contested")
    page = tab("/approvals/", "approver")
    page.get_by_label("Comment", exact=True).fill("Looks fine")
    actions.fail_callback(ADMIN, run.callbacks[0])
    scenes.approval("Newcomer")
    expect(card(page, "Newcomer")).to_be_visible()
    card(page, "Contested").get_by_role("button", name="Approve").click()
    expect(page.locator("#outcomes")).to_contain_text("test-admin already rejected this callback.")


def test_resolving_from_the_execution_page(engine, scenes, tab):
    approved, rejected = scenes.callback(), scenes.callback()
    page = tab(url(approved), "operator")
    act(page, "Resolve callback", "Approve", Result='{"id": 9223372036854775807}')
    page.goto(url(rejected))
    act(page, "Resolve callback", "Reject", Comment="Wrong signer")
    engine.settle()
    assert approved.result == '{"id": 9223372036854775807}'
    expect(page.locator("#why")).to_contain_text("signature was rejected (Rejected): Wrong signer")
