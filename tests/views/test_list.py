import csv
import io
import json
import re
from datetime import timedelta
from pathlib import Path

import pytest
from aws_durable_execution_sdk_python.config import CompletionConfig, MapConfig
from playwright.sync_api import expect

from executions.database import clock
from executions.queries import paging
from executions.services import actions
from executions.views import listing
from tests.support.browser import signed_in
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN, Run


def names(page):
    return page.locator("#results .title")


def test_each_row_says_where_it_is(shop, engine, tab):
    shop.order("ask", "asking")
    engine.advance(3 * 3600 + 60)
    shop.order("fail", "failed")
    shop.order("retry", "retrying")
    shop.order("wait", "asleep")
    actions.pause(ADMIN, shop.order("wait", "paused").id)
    Run.start("email", name="queued")
    page = tab("/executions/")
    for name, words in {
        "asking": "Waiting for approval, 3 h",
        "failed": "Failed at chargeCardDeclined: The issuer said no.",
        "retrying": "Retrying charge",
        "asleep": "Sleeping in cooling off",
        "paused": "Paused",
        "queued": "for a worker",
    }.items():
        expect(page.locator("tr", has=page.get_by_title(name, exact=True)).locator(".where")).to_contain_text(words)


def test_filters_live_in_the_address(shop, engine, tab):
    shop.order("fail", "first", customer={"id": 42})
    shop.order("fail", "second")
    shop.order("succeed", "third", customer={"id": 42})
    page = tab("/executions/")
    page.get_by_label("Status").select_option("FAILED")
    page.wait_for_url("/executions/?status=FAILED")
    page.get_by_label("Search executions").fill("customer.id=42")
    page.keyboard.press("Enter")
    page.wait_for_url("/executions/?q=customer.id%3D42&status=FAILED")
    expect(names(page)).to_have_text(["first"])

    page.get_by_label("Status").select_option("SUCCEEDED")
    expect(names(page)).to_have_text(["third"])
    page.go_back()
    expect(names(page)).to_have_text(["first"])
    expect(page.get_by_label("Status")).to_have_value("FAILED")

    everything = page.get_by_label("Select everything")
    page.get_by_label("Select first").check()
    everything.check()
    page.get_by_label("Search executions").fill("not applied yet")
    expect(everything).to_be_disabled()
    expect(everything).not_to_be_checked()
    # Playwright turns off the cache from which a browser brings back a whole page, with this event.
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', { persisted: true }))")
    expect(page.get_by_label("Search executions")).to_have_value("customer.id=42")
    expect(everything).to_be_enabled()
    page.get_by_role("link", name="Clear").click()
    expect(names(page)).to_have_count(3)


def test_the_time_range_is_typed_in_the_viewers_zone(shop, engine, tab):
    shop.order(name="old")
    engine.advance(7200)
    shop.order(name="new")
    page = tab("/executions/", timezone_id="Asia/Tokyo", allow=["400"])
    an_hour_ago_in_tokyo = f"{clock.now() + timedelta(hours=8):%Y-%m-%d %H:%M}"
    page.get_by_text("Started: any time").click()
    page.get_by_label("Since").fill("2020-0")
    page.get_by_label("Status").select_option("SUCCEEDED")
    expect(page.locator("#results")).to_contain_text("Since is '2020-0', which is not a time")
    expect(page.get_by_label("Status")).to_have_value("SUCCEEDED")
    page.locator("#filters summary").click()
    page.get_by_label("Since").fill("2020-01-31")
    page.get_by_label("Until").fill(an_hour_ago_in_tokyo)
    page.get_by_role("button", name="Apply").click()
    expect(names(page)).to_have_text(["old"])
    expect(page.get_by_label("Until")).to_have_value(an_hour_ago_in_tokyo)
    page.locator("#filters summary").click()
    page.get_by_role("link", name="Last hour").click()
    expect(names(page)).to_have_text(["new"])


def test_pages_neither_skip_nor_repeat_while_rows_arrive(shop, tab, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    for name in "abc":
        shop.order(name=name)
    page = tab("/executions/?function=order")
    expect(page.locator("#count")).to_have_text("3 executions")
    following = page.get_by_role("link", name="Next page").get_attribute("href")
    shop.order(name="d")
    page.goto(f"/executions/{following}")
    expect(names(page)).to_have_text(["a"])
    page.get_by_role("link", name="Previous page").click()
    expect(names(page)).to_have_text(["c", "b"])
    page.get_by_role("link", name="First page").click()
    expect(names(page)).to_have_text(["d", "c"])


def test_select_everything_leaves_out_what_started_after_the_page_was_drawn(shop, admin):
    shop.order("wait")
    shown_at = re.search(r'name="shown_at" value="([^"]+)"', admin.get("/executions/").text)[1]
    shop.order("wait")
    reply = admin.post("/executions/select/", {"all": "yes", "action": "stop", "shown_at": shown_at}, follow=True)
    assert "Stop 1 execution" in reply.text


def exported(client, **parameters):
    return json.loads(client.get("/executions/export/", {"format": "json", **parameters}).getvalue())


def test_a_success_with_failed_items_says_so_and_can_be_listed(shop, engine, admin):
    @engine.function
    def mailing(event, context):
        def send(context, number, *_):
            return context.step(lambda: 1 / number, config=NO_RETRY)

        context.map(event, send, config=MapConfig(max_concurrency=1, completion_config=CompletionConfig(None, 1)))

    engine.start("mailing", [1, 0, 0, 1, 1, 1], name="patchy")
    engine.start("mailing", [1, 2], name="whole")
    assert "2 items failed, 3 items never finished" in admin.get("/executions/").text
    (row,) = exported(admin, incomplete="yes")
    assert (row["name"], row["status"], row["failed_items"], row["unfinished_items"]) == ("patchy", "SUCCEEDED", 2, 3)
    assert [row["name"] for row in exported(admin, incomplete="no")] == ["whole"]


def test_a_search_offers_values_that_differ_only_in_case(shop, admin):
    shop.order(customer={"id": "AB-1"})
    assert 'href="?q=customer.id%3DAB-1"' in admin.get("/executions/", {"q": "customer.id=ab-1"}).text
    assert "AB-1" not in signed_in("viewer", functions=["email"]).get("/executions/", {"q": "customer.id=ab-1"}).text


def test_search_fields_are_columns_for_those_who_may_see_data(shop, admin):
    shop.order(customer={"id": "=marker"})
    cell = 'href="?function=order&amp;q=customer.id%3D%3Dmarker">=marker<'
    assert cell in admin.get("/executions/?function=order").text
    assert "marker" in admin.get("/executions/?columns=customer.id").text
    for query in ("", "function=order&columns=(none)"):
        assert "marker" not in admin.get(f"/executions/?{query}").text
    assert exported(admin, function="order")[0]["search.customer.id"] == ["=marker"]
    assert b'"\'=marker"' in admin.get("/executions/export/?function=order").getvalue()

    denied = signed_in("viewer", sees_data=False)
    for address in ("/executions/", "/executions/export/"):
        assert b"marker" not in denied.get(address, {"function": "order", "columns": "customer.id"}).getvalue()


@pytest.mark.parametrize("outcome", ["wait", "fail", "stop", "unknown"])
def test_a_limited_user_does_not_learn_what_their_function_invokes(engine, outcome):
    @engine.function(name="secret-payroll")
    def child(event, context):
        if event == "fail":
            raise ValueError("no")
        context.wait(3600)

    @engine.function
    def caller(event, context):
        context.invoke("secret-unknown" if event == "unknown" else "secret-payroll", event)

    run = engine.start("caller", outcome)
    if outcome == "stop":
        actions.stop(ADMIN, run.children[0].id)
        engine.advance(1)
    assert run.status == ("RUNNING" if outcome == "wait" else "FAILED")
    client = signed_in("viewer", functions=["caller"])
    for address in ("/", "/executions/", "/executions/export/", "/executions/export/?format=json"):
        assert b"secret" not in client.get(address).getvalue(), address
    assert exported(client, q="secret") == exported(client, step="secret-payroll") == []


def test_export_downloads_everything_that_matches(shop, tab, monkeypatch):
    monkeypatch.setattr(paging, "LARGEST_SIZE", 50)
    shop.order()
    failed = [str(shop.order("fail").id) for _ in range(51)]
    page = tab("/executions/?status=FAILED")
    for label, read in {"as CSV": lambda text: csv.DictReader(io.StringIO(text)), "as JSON": json.loads}.items():
        page.get_by_text("Export").click()
        with page.expect_download() as download:
            page.get_by_role("link", name=label).click()
        assert [row["id"] for row in read(Path(download.value.path()).read_text("utf-8-sig"))] == failed[::-1]


@pytest.mark.parametrize("message", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", '=A1,"x"\n=2'])
def test_csv_cells_stay_text(shop, message):
    shop.order("fail", message=message)
    (row,) = csv.DictReader(io.StringIO(signed_in().get("/executions/export/").getvalue().decode("utf-8-sig")))
    assert row["error_message"] == f"'{message}"


def test_export_holds_only_what_the_user_may_see(shop, engine):
    shop.order("fail")
    engine.start("email")
    client = signed_in("viewer", functions=["order"], sees_data=False)
    (row,) = json.loads(client.get("/executions/export/?format=JSON").getvalue())
    assert row["function"] == "order"
    assert "error_message" not in row
    assert "issuer" not in client.get("/executions/").text
    assert json.loads(client.get("/executions/export/?format=json&q=nothing").getvalue()) == []
