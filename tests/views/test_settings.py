import re

import pytest
from django.contrib.auth import get_user_model
from django.test import Client
from playwright.sync_api import expect

from executions.auth import api_keys, users
from executions.auth.principal import Principal
from executions.errors import Invalid
from executions.models import ApiKey
from executions.services import actions
from tests.support.browser import PASSWORD, assert_accessible, signed_in
from tests.support.runs import ADMIN
from tests.views.scenes import text_of


def hidden_fields(page):
    return dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text))


def test_adding_editing_and_removing_a_user(shop, scenes, tab):
    scenes.approval(group="finance")
    page = tab("/settings/users/")
    page.get_by_role("link", name="Add user").click()
    page.get_by_label("Username").fill("night-shift")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("radio", name="Operator").check()
    page.get_by_label("Only some").check()
    for name in ("order", "email", "finance 1 waiting"):
        page.get_by_role("checkbox", name=name).check()
    page.get_by_label("New group").fill("Finance")
    assert_accessible(page)
    page.get_by_role("button", name="Add user").click()
    expect(page.get_by_text("There is no group 'Finance', but there is 'finance'.")).to_be_visible()
    page.get_by_label("New group").fill(" legal, ")
    page.get_by_role("button", name="Add user").click()
    expect(page.locator("tr", has_text="night-shift")).to_contain_text("email, order")

    page.get_by_label("Edit night-shift").click()
    page.get_by_label("May see payloads").uncheck()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("No payloads")).to_be_visible()
    account = users.get(ADMIN, "night-shift")
    assert (account.role, account.functions, account.groups) == ("operator", ["email", "order"], ["finance", "legal"])
    assert account.active

    page.get_by_label("Remove night-shift").click()
    page.get_by_role("button", name="Remove user").click()
    expect(page.get_by_text("Removed night-shift")).to_be_visible()
    page.get_by_label("Remove admin").click()
    page.get_by_role("button", name="Remove user").click()
    expect(page.get_by_text("no active admin")).to_be_visible()


def test_a_key_is_shown_once_and_can_be_revoked(tab):
    page = tab("/settings/keys/", permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("link", name="Create API key").click()
    page.get_by_role("textbox", name="Name", exact=False).first.fill("deploys")
    page.get_by_label("Last valid day").fill("2099-01-01")
    page.get_by_role("button", name="Create API key").click()
    page.get_by_label("Copy the token").click()
    expect(page.get_by_text("Copied")).to_be_attached()
    assert_accessible(page)
    token = page.evaluate("navigator.clipboard.readText()")
    assert api_keys.authenticate(token) == Principal("key:deploys", "viewer")

    page.get_by_role("button", name="Done").click()
    page.get_by_label("Revoke deploys").click()
    assert token not in page.content()
    page.get_by_role("button", name="Revoke API key").click()
    expect(page.get_by_text("Revoked deploys")).to_be_visible()
    with pytest.raises(api_keys.Unauthenticated):
        api_keys.authenticate(token)


def test_the_audit_trail_says_who_what_and_why(shop):
    actions.mark_handled(Principal("operator", "operator"), shop.order("fail").id, "refunded by hand")
    client = signed_in()
    assert "refunded by hand" in client.get("/settings/audit/?actor=operator&action=Mark+handled").text
    assert "refunded by hand" not in client.get("/settings/audit/?action=start").text
    assert "refunded by hand" not in signed_in("admin", "blind", sees_data=False).get("/settings/audit/").text


def test_the_audit_trail_names_operations_and_tells_api_keys_apart(scenes, admin):
    old, new = (api_keys.create(ADMIN, "deploys", "operator") for _ in range(2))
    answered, paused = scenes.callback(), scenes.sleeping()
    actions.succeed_callback(api_keys.authenticate(old.token), answered.callbacks[0])
    actions.pause(api_keys.authenticate(new.token), paused.id)

    def found(query):
        return [entry.action for entry, *_ in admin.get(f"/settings/audit/?{query}").context["entries"]]

    assert found("actor=EPLOY") == ["pause", "approve"]
    assert (
        found(f"actor={old.access_key_id}") == found("action=appro") == found("function=SIG&actor=key") == ["approve"]
    )
    assert found("action=paus&exact=1") == []
    assert f"key:deploys {old.access_key_id} Approve" in text_of(admin.get("/settings/audit/"))
    assert "Operation: signature" in text_of(admin.get("/settings/audit/"))
    scenes.engine.settle()
    actions.delete(ADMIN, answered.id)
    assert "Operation: no longer kept" in text_of(admin.get("/settings/audit/"))


@pytest.mark.parametrize("dialog", ["edit", "remove"])
def test_a_form_opened_before_a_change_does_nothing_and_shows_the_change(admin, dialog):
    users.create(ADMIN, "leaver", PASSWORD, "viewer")
    address, typed = f"/settings/users/leaver/{dialog}/", {"role": "operator", "reach": "all", "active": "on"}
    opened = hidden_fields(admin.get(address))
    deactivated = users.update(ADMIN, "leaver", active=False)
    refused = admin.post(address, opened | typed)
    assert (refused.status_code, refused.context["account"], users.get(ADMIN, "leaver")) == (409, *[deactivated] * 2)
    assert admin.post(address, hidden_fields(refused) | typed).status_code == 302


def test_reactivating_a_user_does_not_revive_their_sign_ins(engine):
    users.create(ADMIN, "returner", PASSWORD, "viewer")
    old, new = Client(), Client()
    old.post("/accounts/login/", {"username": "returner", "password": PASSWORD})
    users.update(ADMIN, "returner", role="operator")
    assert old.get("/settings/").status_code == 200
    for active in (False, True):
        users.update(ADMIN, "returner", active=active)
    new.post("/accounts/login/", {"username": "returner", "password": PASSWORD})
    assert (old.get("/settings/").status_code, new.get("/settings/").status_code) == (302, 200)


def test_reloading_the_new_key_page_makes_no_second_key(admin):
    address = "/settings/keys/create/"
    sent = hidden_fields(admin.get(address)) | {"name": "deploys", "role": "viewer", "reach": "all"}
    assert "dat_" in admin.post(address, sent).text
    again = admin.post(address, sent)
    assert f"This form created {ApiKey.objects.get().access_key_id}" in text_of(again)
    assert "dat_" not in again.text


def test_ticking_no_function_does_not_give_them_all(admin):
    sent = {"username": "narrow", "password": PASSWORD, "role": "viewer", "reach": "some"}
    assert "at least one function" in admin.post("/settings/users/add/", sent).text
    assert not get_user_model().objects.filter(username="narrow").exists()


def test_a_function_in_the_wrong_letter_case_is_refused_by_name(shop):
    with pytest.raises(Invalid, match="there is 'order'"):
        api_keys.create(ADMIN, "billing", "viewer", ["Order"])
    assert api_keys.create(ADMIN, "billing", "viewer", ["not-yet-deployed"]).key.functions == ["not-yet-deployed"]


def test_settings_links_to_the_documentation_of_the_api(admin):
    link = re.search(r'href="([^"]+)"><svg[^\n]*API documentation', admin.get("/settings/").text)
    assert "swagger" in admin.get(link[1]).text


@pytest.mark.parametrize("path", ["users/", "users/add/", "users/admin/edit/", "keys/", "keys/create/"])
def test_a_limited_admin_cannot_manage_access(engine, path):
    client = signed_in(functions=["order"])
    assert client.get(f"/settings/{path}").status_code == 403
    assert client.post(f"/settings/{path}", {"role": "admin", "name": "mine"}).status_code == 403
