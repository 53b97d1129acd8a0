import re

import pytest
from django.contrib.auth import get_user_model
from django.test import Client
from playwright.sync_api import expect

from executions.auth import first_admin, throttle
from executions.models import AuditEntry, Member
from tests.support.api import Api
from tests.support.browser import PASSWORD, assert_accessible, make_user, signed_in

pytestmark = pytest.mark.usefixtures("engine")


def sign_in(client, username="operator", password=PASSWORD, **more):
    return client.post("/accounts/login/", {"username": username, "password": password, **more})


def test_the_link_creates_the_first_admin_once(tab, client):
    link = first_admin.link_path()
    page = tab(link, role=None)
    assert_accessible(page)
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password again").fill(PASSWORD)
    page.get_by_role("button", name="Create admin").click()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()

    assert Member.objects.get().role == "admin"
    assert first_admin.link_path() is None
    assert client.post(link, {"username": "second", "password1": PASSWORD, "password2": PASSWORD}).status_code == 404
    assert get_user_model().objects.count() == 1


@pytest.mark.parametrize(("first", "second", "cause"), [("abc", "abc", "too short"), (PASSWORD, "x", "not the same")])
def test_a_bad_password_does_not_use_up_the_link(client, first, second, cause):
    reply = client.post(first_admin.link_path(), {"username": "admin", "password1": first, "password2": second})
    assert cause in reply.text
    assert first_admin.link_path()


def test_a_link_that_is_cut_short_is_refused(client):
    assert client.get(first_admin.link_path()[:-3] + "/").status_code == 404


def test_signing_in_leads_to_the_page_that_was_asked_for_and_signing_out_ends_it(tab):
    make_user("operator")
    page = tab("/executions/?status=FAILED", role=None)
    assert_accessible(page)
    page.get_by_label("Username").fill(" Operator ")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.wait_for_url("/executions/?status=FAILED")
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("/accounts/login/")
    page.goto("/")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


@pytest.mark.parametrize("target", ["//elsewhere.invalid/", "https://elsewhere.invalid/", "nonsense", ""])
def test_signing_in_leads_nowhere_else(client, target):
    make_user("operator")
    assert sign_in(client, next=target).url == "/"


def test_failed_sign_ins_are_throttled(client, engine):
    make_user("operator")
    for _ in range(throttle.PER_ACCOUNT_AND_ADDRESS):
        assert "Wrong username or password" in sign_in(client, password="wrong").text
    assert sign_in(client).status_code == 429
    engine.advance(throttle.WINDOW.total_seconds())
    assert sign_in(client).status_code == 302


@pytest.mark.parametrize(("proxy", "status"), [(None, 429), (("HTTP_X_FORWARDED_PROTO", "https"), 302)])
def test_forwarded_addresses_count_only_behind_a_proxy(client, settings, proxy, status):
    settings.SECURE_PROXY_SSL_HEADER = proxy
    make_user("operator")
    client.defaults["HTTP_X_FORWARDED_FOR"] = "127.0.0.2"
    for _ in range(throttle.PER_ACCOUNT_AND_ADDRESS):
        sign_in(client, password="wrong")
    client.defaults["HTTP_X_FORWARDED_FOR"] = "127.0.0.3"
    assert sign_in(client).status_code == status


def test_an_account_without_a_role_is_told_so_and_can_sign_out(client):
    client.force_login(get_user_model().objects.create_user("visitor"))
    reply = client.get("/")
    assert reply.status_code == 403
    assert "no role" in reply.text
    assert "Sign out" in reply.text


def test_an_approver_lands_in_the_inbox():
    client = signed_in("approver")
    reply = client.get("/", follow=True)
    assert reply.request["PATH_INFO"] == "/approvals/"
    assert 'href="/executions/"' not in reply.text


def test_changing_my_password_signs_me_out_elsewhere(tab):
    page, elsewhere = tab("/settings/", "viewer"), tab("/settings/", "viewer")
    page.get_by_label("Current password").fill("wrong")
    page.get_by_label("New password", exact=True).fill("a better passphrase")
    page.get_by_label("New password again").fill("a better passphrase")
    page.get_by_role("button", name="Change password").click()
    expect(page.get_by_text("The current password is wrong")).to_be_visible()
    page.get_by_label("Current password").fill(PASSWORD)
    page.get_by_role("button", name="Change password").click()
    expect(page.get_by_text("Your password is changed")).to_be_visible()

    assert get_user_model().objects.get().check_password("a better passphrase")
    assert AuditEntry.objects.get().action == "change_password"
    elsewhere.reload()
    expect(elsewhere.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_second_sign_in_tab_leads_on_to_its_page():
    make_user("operator")
    browser, address = Client(enforce_csrf_checks=True), "/accounts/login/?next=/executions/"
    first, second = (re.search(r'csrfmiddlewaretoken" value="(\w+)"', browser.get(address).text)[1] for _ in range(2))
    sign_in(browser, csrfmiddlewaretoken=first)
    browser.defaults["HTTP_REFERER"] = f"http://testserver{address}"
    late = sign_in(browser, csrfmiddlewaretoken=second)
    assert "This form is out of date" in late.text
    assert browser.get(late.context["again"]).url == "/executions/"


@pytest.fixture
def host(settings):
    """A project with a sign-in of its own, which has not asked for ours."""
    del settings.DURABLE_PASSWORD_SIGN_IN
    settings.LOGIN_URL = "/sso/"


def test_a_host_projects_visitors_sign_in_there_and_nowhere_else(host, client, settings):
    assert first_admin.link_path() is None
    make_user("operator")
    assert client.get(client.get("/executions/").url).url == "/sso/?next=/executions/"
    assert sign_in(client).url == "/sso/?next=/"
    settings.LOGIN_URL = "durable:login"
    assert "DURABLE_PASSWORD_SIGN_IN" in sign_in(client).text
    assert client.get("/executions/").status_code == 302


def test_no_account_or_password_is_made_in_a_host_project(host):
    api, user = Api(), signed_in("admin", managed=True)
    assert api.post("/users", {"username": "new", "password": PASSWORD, "role": "viewer"}).status_code == 403
    assert api.post("/users", {"username": "new", "role": "viewer"}).data["invited"]
    assert api.patch("/users/admin", {"password": "another long phrase"}).status_code == 403
    changed = {"current": PASSWORD, "password1": "another long phrase", "password2": "another long phrase"}
    assert user.post("/settings/", changed).status_code == 403
    assert get_user_model().objects.get().check_password(PASSWORD)
    for path in ("", "users/add/", "users/admin/edit/"):
        assert 'type="password"' not in user.get(f"/settings/{path}").text

    get_user_model().objects.create_user("theirs")
    assert api.post("/users", {"username": "theirs", "role": "viewer"}).status_code == 201
