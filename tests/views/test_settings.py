import pytest
from playwright.sync_api import expect

from executions.auth import api_keys, users
from executions.auth.principal import Principal
from executions.services import actions
from tests.support.browser import PASSWORD, assert_accessible, signed_in
from tests.support.runs import ADMIN


def test_adding_editing_and_removing_a_user(tab):
    page = tab("/settings/users/")
    page.get_by_role("link", name="Add user").click()
    page.get_by_label("Username").fill("night-shift")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("radio", name="Operator").check()
    page.get_by_label("Functions").fill(" order, email ,")
    page.get_by_label("Approval groups").fill("finance")
    assert_accessible(page)
    page.get_by_role("button", name="Add user").click()
    expect(page.locator("tr", has_text="night-shift")).to_contain_text("email, order")

    page.get_by_label("Edit night-shift").click()
    page.get_by_label("May see payloads").uncheck()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("No payloads")).to_be_visible()
    account = users.get(ADMIN, "night-shift")
    assert (account.role, account.functions, account.groups) == ("operator", ["email", "order"], ["finance"])
    assert account.active

    page.get_by_label("Remove night-shift").click()
    page.get_by_role("button", name="Remove user").click()
    expect(page.get_by_text("Removed night-shift")).to_be_visible()
    page.get_by_label("Remove admin").click()
    page.get_by_role("button", name="Remove user").click()
    expect(page.get_by_text("no active admin")).to_be_visible()


def test_a_key_is_shown_once_and_can_be_revoked(tab):
    page = tab("/settings/keys/", permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("link", name="Create key").click()
    page.get_by_role("textbox", name="Name", exact=False).first.fill("deploys")
    page.get_by_label("Last valid day").fill("2099-01-01")
    page.get_by_role("button", name="Create key").click()
    page.get_by_label("Copy the token").click()
    expect(page.get_by_text("Copied")).to_be_attached()
    assert_accessible(page)
    token = page.evaluate("navigator.clipboard.readText()")
    assert api_keys.authenticate(token) == Principal("key:deploys", "viewer")

    page.get_by_role("button", name="Done").click()
    page.get_by_label("Revoke deploys").click()
    assert token not in page.content()
    page.get_by_role("button", name="Revoke key").click()
    expect(page.get_by_text("Revoked deploys")).to_be_visible()
    with pytest.raises(api_keys.Unauthenticated):
        api_keys.authenticate(token)


def test_the_audit_trail_says_who_what_and_why(shop):
    actions.mark_handled(Principal("operator", "operator"), shop.order("fail").id, "refunded by hand")
    client = signed_in()
    assert "refunded by hand" in client.get("/settings/audit/?actor=operator&action=Mark+handled").text
    assert "refunded by hand" not in client.get("/settings/audit/?action=start").text
    assert "refunded by hand" not in signed_in("admin", "blind", sees_data=False).get("/settings/audit/").text


@pytest.mark.parametrize("path", ["users/", "users/add/", "users/admin/edit/", "keys/", "keys/create/"])
def test_a_limited_admin_cannot_manage_access(engine, path):
    client = signed_in(functions=["order"])
    assert client.get(f"/settings/{path}").status_code == 403
    assert client.post(f"/settings/{path}", {"role": "admin", "name": "mine"}).status_code == 403
