import pytest
from django.utils.html import strip_tags
from playwright.sync_api import expect

from executions.database import clock
from executions.engine import due, leases
from executions.models import Execution
from executions.queries import overview
from executions.scheduler import statistics
from tests.support.browser import assert_accessible, signed_in
from tests.support.engine import NO_RETRY
from tests.support.jobs import run_jobs
from tests.support.runs import Run


def test_each_count_leads_to_that_many_executions(shop, tab):
    for plan in ("succeed", "fail", "fail", "wait", "ask", "retry"):
        shop.order(plan)
    Run.start("email")
    clock.advance(60)
    page = tab("/")
    for label, count in {"Running": 1, "Waiting": 3, "Failed": 2, "Overdue": 1}.items():
        tile = page.locator(".stat", has_text=label)
        expect(tile.locator("strong")).to_have_text(str(count))
        tile.click()
        expect(page.locator("#results tbody tr")).to_have_count(count)
        page.go_back()


def test_failures_are_grouped_with_the_steps_that_still_retry(shop):
    for plan, step in (("fail", "charge"), ("fail", "charge"), ("retry", "charge"), ("fail", "ship")):
        shop.order(plan, step=step)
    groups = overview.failures(Execution.objects.all(), sees_data=True, limit=5).groups
    assert [(group.step, group.failed, group.retrying) for group in groups] == [("charge", 2, 1), ("ship", 1, 0)]
    assert groups[0].newest.waiting_for == "retry"


def test_a_groups_link_selects_it_whatever_its_step_is_called(engine):
    steps = [" ", "a&b=c ", "nul \x00", "lone \ud800"]

    @engine.function
    def odd(event, context):
        context.step(lambda: 1 / 0, name=steps[event], config=NO_RETRY)

    for number in range(len(steps)):
        engine.start("odd", number)
    client = signed_in()
    groups = client.get("/").context["failures"].groups
    assert len(groups) == len(steps)
    for group in groups:
        assert [row for row, *_ in client.get("/executions/", group.filters).context["rows"]] == [group.newest]


def test_counting_stops_at_the_cap(shop, monkeypatch):
    monkeypatch.setattr(overview, "COUNT_CAP", 2)
    for _ in range(5):
        shop.order("fail")
    failures = overview.failures(Execution.objects.all(), sees_data=True, limit=5)
    assert (failures.capped, failures.groups[0].failed) == (True, 2)
    assert overview.counts(Execution.objects.all()).failed == 3


def test_what_is_past_retention_is_not_counted(shop):
    shop.order("fail")
    clock.advance(15 * 86400)
    assert overview.counts(Execution.objects.all()).failed == 0
    assert "Nothing is failing" in signed_in().get("/").text


@pytest.mark.parametrize(
    ("button", "confirm", "statuses"),
    [
        ("Retry these", "Retry 1 execution", ["SUCCEEDED", "RUNNING"]),
        ("Wake these", "Wake 1 execution", ["FAILED", "SUCCEEDED"]),
        ("Mark handled", "Mark 2 executions as handled", ["FAILED", "RUNNING"]),
    ],
)
def test_a_groups_buttons_act_on_that_group_alone(shop, engine, tab, button, confirm, statuses):
    runs, other = [shop.order("fail"), shop.order("retry")], shop.order("fail", step="ship")
    shop.mend()
    page = tab("/", "operator")
    page.locator("#failures tr", has_text="charge").get_by_role("button", name=button).click()
    expect(page.get_by_role("dialog")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name=confirm).click()
    page.wait_for_url("/jobs/*/")
    run_jobs(engine, 2)
    expect(page.locator(".page-header")).to_contain_text("Completed")
    assert [run.status for run in runs] == statuses
    assert [bool(run.row.handled_at) for run in runs] == [button == "Mark handled"] * 2
    assert (other.status, other.row.handled_at) == ("FAILED", None)


def test_a_wait_that_ends_after_the_deadline_is_flagged(shop, engine, admin):
    engine.function(lambda event, context: context.wait(event), name="nap", execution_timeout=86400)
    engine.start("nap", 3600)
    assert "will time out" not in admin.get("/").text
    engine.start("nap", 30 * 86400, name="doomed")
    assert 'href="/executions/?will_time_out=yes">1 execution will time out' in admin.get("/").text
    reply = admin.get("/executions/?will_time_out=yes")
    assert [row.name for row, *_ in reply.context["rows"]] == ["doomed"]
    assert "It will time out first, in 1 d" in strip_tags(reply.text)
    engine.advance(86401)
    assert "will time out" not in admin.get("/").text


def test_an_execution_whose_worker_was_lost_is_among_the_failures(shop, admin):
    Run.start("email", name="orphan")
    leases.claim("gone", [leases.Wanted("email", "$LATEST", None)])
    for _ in range(2):
        clock.advance(60)
        due.run_due()
    reply = admin.get("/")
    (group,), counts = reply.context["failures"].groups, reply.context["counts"]
    assert (group.error_type, group.retrying, counts.running, counts.waiting) == ("Runtime.WorkerLost", 1, 0, 1)
    assert "Wake these" not in reply.text
    for filters in (group.filters | {"status": "RUNNING"}, {"waiting_for": "recovery"}):
        listed = strip_tags(admin.get("/executions/", filters).text)
        assert "Interrupted" in listed
        assert "Runtime.WorkerLost: Worker gone stopped" in listed


def test_banners_say_what_due_work_lacks(shop, alive):
    client = signed_in()
    shop.order("wait")
    assert "is alive" not in client.get("/").text
    clock.advance(7300)
    Run.start("email")
    text = client.get("/").text
    assert "No worker is alive" in text
    assert "No scheduler is alive" in text

    alive("scheduler")
    alive("worker", functions=["order:$LATEST"], consuming=False)
    text = client.get("/").text
    assert "is alive" not in text
    assert "No live worker has version $LATEST of email" in text
    assert "Polling only" in text
    assert "Behind" in text


def test_a_limited_user_sees_only_their_share(shop, engine):
    shop.order("fail")
    engine.start("email")
    statistics.tally()
    reply = signed_in("viewer", functions=["email"]).get("/")
    assert (reply.context["counts"].failed, reply.context["chart"].total) == (0, 1)
    assert "charge" not in reply.text

    text = signed_in("viewer", "blind", sees_data=False).get("/").text
    assert "charge" in text
    assert "CardDeclined" not in text
    assert "issuer" not in text
    assert "Retry these" not in text
