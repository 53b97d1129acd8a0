import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from executions.auth import api_keys
from executions.models import Execution
from executions.scheduler import statistics
from executions.services import actions, bulk
from tests.support.browser import DESKTOP, PHONE, assert_accessible, make_user, signed_in
from tests.support.runs import ADMIN, Run

MARKUP = '"><img src=x id=injected>'
# With the number of queries that each takes. Four of them find the session, the user, their role and their groups.
PAGES = {
    "/": 20,
    "/executions/": 6,
    "/executions/?function=order&q=customer.id%3D1": 12,
    "/executions/?function=order": 8,
    "/executions/start/": 5,
    "/functions/": 8,
    "/functions/order/": 22,
    "/jobs/": 5,
    "/jobs/{job}/": 8,
    "/settings/": 4,
    "/settings/keys/": 5,
    "/settings/sign-on/": 5,
    "/settings/audit/": 7,
}


@pytest.fixture
def populate(shop):
    def add_some(number=0):
        for plan in ("succeed", "fail", "retry", "wait", "ask"):
            shop.order(plan, f"{plan}-{number}-{'x' * 50}", step=f"{MARKUP}{number}", message=MARKUP + "long" * 99)
        Run.start("email")
        statistics.tally()
        api_keys.create(ADMIN, MARKUP, "viewer", groups=[MARKUP])
        return bulk.submit(ADMIN, "retry", Execution.objects.all(), MARKUP).id

    return add_some


@pytest.mark.parametrize(("viewport", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")], ids=["desktop", "phone"])
@pytest.mark.slow
def test_is_accessible_and_markup_stays_text(populate, tab, viewport, scheme):
    job = populate()
    page = tab("/settings/users/", viewport=viewport, color_scheme=scheme)
    assert_accessible(page)
    for path in PAGES:
        assert page.goto(path.format(job=job)).ok
        assert page.locator("#injected").count() == 0, path
        assert_accessible(page)


def test_query_counts_do_not_grow_with_the_rows(populate):
    client = signed_in()
    for number in range(3):
        job, counted = populate(number), {}
        for path in PAGES:
            with CaptureQueriesContext(connection) as queries:
                assert client.get(path.format(job=job)).status_code == 200
            counted[path] = len(queries)
        assert counted == PAGES


def test_empty_states_say_what_to_do(engine):
    client = signed_in()
    for path in ("/", "/functions/", "/executions/start/"):
        assert "@durable_function" in client.get(path).text
    assert "durable-admin start" in client.get("/executions/").text


def test_text_that_utf8_cannot_hold_is_shown_escaped(engine):
    @engine.function
    def odd(event, context):
        raise ValueError("nul \x00 surrogate \ud800")

    engine.start("odd")
    client = signed_in()
    for path in ("/", "/executions/", "/executions/export/", "/executions/export/?format=json"):
        assert rb"nul \u0000 surrogate \ud800" in client.get(path).getvalue()


@pytest.mark.parametrize("path", ["/", "/accounts/login/", "/functions/nothing/", "/executions/export/"])
def test_has_a_strict_policy_and_is_never_cached(engine, path):
    reply = signed_in().get(path)
    assert reply["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self'; style-src 'self';")
    assert "no-store" in reply["Cache-Control"]


@pytest.mark.parametrize(
    "path",
    [
        "/?period=year",
        "/executions/?cursor=garbled",
        "/executions/?q=%00",
        "/executions/?since=0001-01-01&tz=Asia/Tokyo",
        "/executions/export/?format=xml",
        "/executions/start/?from=7",
        "/functions/%00/",
        "/functions/%ED%A0%80/pause/",
        "/jobs/7/",
        "/settings/users/nobody/edit/",
        "/settings/keys/nothing/revoke/",
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(shop, path):
    reply = signed_in().get(path)
    assert reply.status_code in (400, 404)
    assert reply.context["message"]


def test_a_form_without_its_token_is_refused(shop, client):
    client.handler.enforce_csrf_checks = True
    client.force_login(make_user())
    assert client.post("/executions/start/", {"function": "order"}).status_code == 403
    assert not Execution.objects.exists()


def test_numbers_are_plain_whatever_the_projects_language(shop, admin, settings):
    settings.LANGUAGE_CODE, settings.USE_THOUSAND_SEPARATOR = "de", True
    actions.configure_function(ADMIN, "order", {"execution_timeout": 86400})
    assert 'value="86400"' in admin.get("/functions/order/configure/").text


def test_the_theme_is_remembered(tab):
    page = tab("/", color_scheme="light")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_times_are_in_the_viewers_zone(shop, tab):
    started = shop.order().row.started_at
    page = tab("/executions/", timezone_id="Asia/Tokyo", locale="en-GB")
    assert f"{(started.hour + 9) % 24:02}:{started:%M:%S}" in page.locator("[data-label=Started] time").get_attribute(
        "title"
    )


def test_the_keyboard_reaches_a_dialog_and_leaves_it(shop, tab):
    page = tab("/")
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog").get_by_label("Function")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="Start execution")).to_be_focused()


def test_the_menu_opens_on_a_phone(tab):
    page = tab("/", viewport=PHONE)
    page.get_by_role("button", name="Menu").click()
    page.get_by_role("link", name="Functions").click()
    page.wait_for_url("/functions/")
    expect(page.get_by_role("link", name="Overview")).to_be_hidden()
