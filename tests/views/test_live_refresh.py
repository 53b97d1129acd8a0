from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from executions.models import Execution
from executions.services import actions, bulk
from tests.support.jobs import run_jobs
from tests.support.runs import ADMIN


def refreshes_during(page, seconds):
    """How many begin while the page's clock, which the test has installed, moves on by this much."""
    page.evaluate("window.fetches = 0; window.fetch = () => new Promise(() => fetches++); undefined")
    page.clock.run_for(seconds * 1000)
    return page.evaluate("fetches")


def test_keeps_scroll_focus_selection_and_typed_text(shop, tab):
    runs = [shop.order("wait", f"order-{number}") for number in range(30)]
    page = tab("/executions/?status=RUNNING")
    page.get_by_label("Search executions").fill("half-ty")
    page.get_by_label("Select order-4").check()
    page.get_by_label("Select order-3", exact=True).check()
    row = page.get_by_label("Select order-3", exact=True)
    place = row.bounding_box()["y"]

    actions.stop(ADMIN, runs[4].id)
    actions.stop(ADMIN, runs[29].id)
    for name in ("newcomer-1", "newcomer-2"):
        shop.order("wait", name)
    expect(page.get_by_title("newcomer-2")).to_be_attached()
    expect(page.get_by_title("order-29")).to_have_count(0)
    expect(row).to_be_focused()
    expect(page.locator("input[name=id]:checked")).to_have_count(2)
    expect(page.get_by_label("Search executions")).to_have_value("half-ty")
    assert abs(row.bounding_box()["y"] - place) < 2


def test_keeps_an_open_dialog_and_its_text(shop, tab):
    page = tab("/")
    page.get_by_role("link", name="Start execution").click()
    page.get_by_label("Input").fill('{"half')
    shop.order("fail")
    expect(page.locator("#failures")).to_contain_text("CardDeclined")
    expect(page.get_by_label("Input")).to_have_value('{"half')
    expect(page.get_by_label("Input")).to_be_focused()


def test_rests_while_the_tab_is_hidden(shop, tab):
    page = tab("/")
    page.clock.install()
    page.reload()
    page.evaluate("Object.defineProperty(document, 'hidden', { value: true, configurable: true }); undefined")
    assert refreshes_during(page, 10) == 0
    page.evaluate("delete document.hidden")
    assert refreshes_during(page, 10) == 1


def test_stops_when_there_is_nothing_more_to_see(shop, engine, tab):
    shop.order("wait")
    job = bulk.submit(ADMIN, "stop", Execution.objects.all())
    page = tab(f"/jobs/{job.id}/")
    expect(page.locator("[data-live]")).to_have_count(1)
    run_jobs(engine, 1)
    expect(page.locator("[data-live]")).to_have_count(0)


def test_says_when_the_server_is_unreachable_and_recovers(shop, tab):
    page = tab("/", allow=["ERR_INTERNET_DISCONNECTED"])
    page.context.set_offline(True)
    expect(page.get_by_text("The server is unreachable")).to_be_visible()
    with page.expect_event("requestfailed", lambda request: request.method == "HEAD"):
        page.get_by_role("link", name="Functions").click()
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
    assert page.title().startswith("Overview")
    page.context.set_offline(False)
    expect(page.get_by_text("The server is unreachable")).to_be_hidden()
    page.get_by_role("link", name="Functions").click()
    page.wait_for_url("/functions/")


def test_says_when_the_sign_in_has_expired_and_keeps_the_form(shop, tab):
    page = tab("/executions/", allow=["401"])
    page.get_by_role("link", name="Start execution").click()
    page.get_by_role("dialog").get_by_label("Function").select_option("order")
    page.get_by_label("Input").fill("[1]")
    Session.objects.all().delete()
    expect(page.locator("#connection-expired")).to_be_visible()
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("sign-in has expired")
    expect(page.get_by_label("Input")).to_have_value("[1]")
