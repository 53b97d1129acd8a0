import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from executions.database import clock
from executions.models import AuditEntry, Execution
from executions.retention import purge
from executions.services import actions
from executions.views import retention as views
from tests.support.api import Api
from tests.support.browser import PHONE, assert_accessible, signed_in
from tests.support.runs import ADMIN
from tests.support.scan import tables_holding

DAY = 86400


@pytest.fixture
def runs(engine):
    @engine.function(retention_days=3, search=["customer.id"])
    def order(event, context):
        return context.step(lambda: event)

    return [engine.complete("order", {"customer": {"id": who}}) for who in ("<i>c-42", "<i>c-42", "c-7")]


def test_purging_shows_a_preview_and_then_progress(runs, tab, monkeypatch):
    clock.advance(4 * DAY)
    monkeypatch.setattr(purge, "BATCH_EXECUTIONS", 1)
    monkeypatch.setattr(views, "_PURGE_SECONDS", 0)
    page = tab("/retention/")
    page.get_by_role("link", name="Purge now").click()
    expect(page.get_by_role("dialog").get_by_role("row").last).to_contain_text("order3")
    assert_accessible(page)
    page.get_by_role("button", name="Purge", exact=True).click()
    expect(page.locator("#purge")).to_contain_text("1 of 3")
    expect(page.get_by_text("No scheduler is running")).to_be_visible()
    assert_accessible(page)
    while purge.work():
        pass
    expect(page.locator("#purge")).to_contain_text("Purged 3 executions")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "3")


def test_changing_a_retention_and_applying_it(runs, tab):
    clock.advance(2 * DAY)
    page = tab("/retention/", viewport=PHONE)
    page.get_by_role("link", name="Change the retention of order").click()
    page.get_by_label("Days").fill("1")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Apply to existing").click()
    expect(page.get_by_role("dialog")).to_contain_text("3 executions go at once")
    assert_accessible(page)
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("Changed the retention of 3 executions.")).to_be_visible()
    assert not Execution.objects.retained(clock.now()).exists()


def test_erasing_shows_a_preview_and_gives_a_receipt(runs, tab):
    actions.set_hold(ADMIN, runs[1].id, True)
    page = tab("/retention/")
    page.get_by_role("link", name="Erase personal data").click()
    search = page.get_by_label("Search field and value")
    search.fill("customer=42")
    search.press("Enter")
    expect(page.get_by_text("No function has the search field")).to_be_visible()
    search.fill("customer.id=<i>c-42")
    search.press("Enter")
    expect(page.get_by_text("Would erase 1 execution for customer.id=<i>c-42")).to_be_visible()
    expect(page.get_by_text("No function has the search field")).to_be_hidden()
    expect(page.get_by_text("Kept by a hold: 1")).to_be_visible()
    assert_accessible(page)
    search.fill("customer=7")
    expect(page.get_by_role("button", name="Erase 1 execution")).to_have_count(0)
    search.press("Enter")
    expect(page.get_by_text("No function has the search field")).to_be_visible()
    search.fill("customer.id=<i>c-42")
    search.press("Enter")
    page.get_by_label("I understand").check()
    page.get_by_role("button", name="Erase 1 execution").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download receipt").click()
    receipt = json.loads(Path(download.value.path()).read_text())
    assert [row["id"] for row in receipt["erased"] + receipt["kept_by_hold"]] == [str(run.id) for run in runs[:2]]
    assert "42" not in page.url.partition("/retention")[2]
    assert "django_session" not in tables_holding("c-42")


def test_a_viewer_sees_the_page_and_can_do_nothing(runs):
    viewer = signed_in("viewer")
    content = viewer.get("/retention/").content.decode()
    assert "3 days" in content
    assert "Purge now" not in content
    for path in ("purge", "erase", "of/order", "of/order/apply"):
        assert {send(f"/retention/{path}/").status_code for send in (viewer.get, viewer.post)} == {403}


@pytest.mark.parametrize("days", ["0", "91", "1.5", "soon", "9" * 5000])
def test_a_bad_retention_is_refused(runs, days):
    assert signed_in().post("/retention/of/order/", {"days": days}).status_code == 400


def test_the_export_is_a_download_for_those_who_see_data_and_is_audited(runs):
    run = runs[0]
    page = signed_in("viewer").get(f"/exports/{run.id}/")
    assert page["Content-Disposition"] == f'attachment; filename="order-{run.id}.json"'
    api = Api("viewer").get(f"/executions/{run.id}/export")
    assert json.loads(page.getvalue())["history"] == api.data["history"] != []
    assert AuditEntry.objects.filter(action="export").count() == 2
    assert Api("viewer", "blind", sees_data=False).get(f"/executions/{run.id}/export").status_code == 403
    assert Api("viewer", "other", functions=["other"]).get(f"/executions/{run.id}/export").status_code == 404
