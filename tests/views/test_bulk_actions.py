import pytest
from playwright.sync_api import expect

from executions.models import AuditEntry, Execution
from executions.models.job import Job
from executions.services import actions
from executions.views import listing
from tests.support.browser import assert_accessible, signed_in
from tests.support.jobs import run_jobs
from tests.support.runs import ADMIN


def confirm(page, button):
    page.get_by_role("dialog").get_by_role("button", name=button).click()
    page.wait_for_url("/jobs/*/")


@pytest.mark.parametrize(
    ("action", "plan", "status"),
    [
        ("Stop", "wait", "STOPPED"),
        ("Pause", "wait", "PAUSED"),
        ("Resume", "wait", "RUNNING"),
        ("Retry", "fail", "SUCCEEDED"),
        ("Delete", "fail", None),
    ],
)
def test_acts_on_the_selected_rows_alone(shop, engine, tab, action, plan, status):
    runs = [shop.order(plan, name) for name in ("picked", "other")]
    for run in runs if action == "Resume" else ():
        actions.pause(ADMIN, run.id)
    before = runs[1].status
    shop.mend()
    page = tab("/executions/")
    page.get_by_label("Select picked").check()
    page.get_by_role("button", name=action).click()
    page.get_by_label("Reason").fill("an incident")
    confirm(page, f"{action} 1 execution")
    run_jobs(engine, 2)
    expect(page.locator(".page-header")).to_contain_text("Completed")
    assert Execution.objects.filter(name="picked").values_list("status", flat=True).first() == status
    assert runs[1].status == before
    assert AuditEntry.objects.filter(action=action.lower(), actor="admin", reason="an incident").count() == 1


def test_everything_that_matches_is_fixed_when_counted_and_tried_on_ten_first(shop, engine, tab, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 5)
    runs = [shop.order("fail") for _ in range(12)]
    shop.order("succeed")
    page = tab("/executions/?function=order", "operator")
    page.get_by_label("Select every row").check()
    page.get_by_label("Select everything that matches").check()
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 of those selected is left out")
    latecomer = shop.order("fail")
    shop.mend()
    page.get_by_label("Executions a second").fill("fast")
    page.get_by_role("button", name="Retry 12 executions").click()
    expect(page.get_by_text("The rate must be a number")).to_be_visible()
    page.get_by_label("Executions a second").fill("20")
    confirm(page, "Retry 12 executions")

    run_jobs(engine, 3)
    expect(page.get_by_text("The trial is over")).to_be_visible()
    assert_accessible(page)
    assert [run.status for run in runs].count("SUCCEEDED") == 10
    page.get_by_role("link", name="Continue").click()
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_text("The job goes on")).to_be_visible()
    run_jobs(engine, 3)
    expect(page.get_by_role("link", name="Succeeded 12")).to_be_visible()
    assert latecomer.status == "FAILED"


def test_a_job_that_halts_is_on_the_overview_and_can_be_cancelled(shop, engine, tab):
    for _ in range(20):
        shop.order("fail")
    page = tab("/", "operator")
    page.get_by_role("button", name="Retry these").click()
    page.get_by_label("Try 10 first").uncheck()
    confirm(page, "Retry 20 executions")
    run_jobs(engine, 6)
    page.goto("/")
    page.get_by_role("link", name="Retry 20 executions").click()
    expect(page.get_by_text("It halted itself")).to_be_visible()
    page.get_by_role("link", name="Cancel job").click()
    page.get_by_role("button", name="Cancel the job").click()
    expect(page.get_by_text("The job is cancelled")).to_be_visible()
    page.locator("#outcome-CANCELLED").click()
    expect(page.locator("#items tbody tr")).to_have_count(Job.objects.get().count("CANCELLED"))


def test_nothing_happens_before_the_confirmation(shop, engine):
    run = shop.order("wait")
    reply = signed_in().post("/executions/select/", {"action": "stop", "all": "yes"}, follow=True)
    run_jobs(engine, 1)
    assert "Stop 1 execution" in reply.text
    assert run.status == "RUNNING"


@pytest.mark.parametrize(
    ("form", "status"),
    [
        ({"action": "stop"}, 400),
        ({"action": "stop", "id": "7"}, 400),
        ({"action": "explode", "all": "yes"}, 400),
        ({"action": "delete", "all": "yes"}, 403),
    ],
)
def test_a_bad_selection_is_refused(shop, form, status):
    shop.order("fail")
    assert signed_in("operator").post("/executions/select/", form).status_code == status
    assert not Job.objects.exists()
