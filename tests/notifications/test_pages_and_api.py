import pytest
from playwright.sync_api import expect

from executions.models import AuditEntry
from executions.models.notice import Notice
from executions.notifications import announcing
from tests.notifications.receiver import SECRET
from tests.notifications.scheduler import run_tasks
from tests.support.api import Api
from tests.support.browser import PHONE, assert_accessible, signed_in
from tests.support.waiting import eventually


def test_deliveries_are_shown_without_the_url_or_the_secret(engine, add_webhook, mailbox):
    receiver = add_webhook("ops", functions=["pay"])
    receiver.status = 503
    run = engine.start("pay")
    run_tasks()

    api, admin = Api(), signed_in()
    ops, approvers = api.all("/destinations")
    assert (ops["to"], ops["undelivered"], approvers["type"]) == ([receiver.url.removesuffix("/hook")], 1, "approvers")
    (delivery,) = api.all("/destinations/ops/deliveries")
    assert (delivery["execution"], delivery["status"], delivery["error"]) == (str(run.id), "QUEUED", "HTTP 503")
    pages = [admin.get(f"/settings/alerts/{path}").text for path in ("", "destinations/ops/", "destinations/ops/test/")]
    assert "HTTP 503" in pages[0]
    assert "HTTP 503" in pages[1]
    assert not any(secret in page for page in pages for secret in ("/hook", SECRET))


def test_a_test_goes_first_and_once_and_is_audited(engine, add_webhook):
    receiver, api = add_webhook("ops", kinds=["execution.failed"]), Api()
    engine.start("pay")
    announcing.work()
    first, second = [api.post("/destinations/ops/test", {"reason": "New URL"}) for _ in range(2)]
    assert (first.status_code, first.data) == (202, second.data)
    receiver.status = 404
    run_tasks()

    assert receiver.messages()[0]["text"] == "key:admin sent this test to the destination ops"
    assert Notice.objects.filter(kind="test").values_list("status", "last_error").get() == ("FAILED", "HTTP 404")
    entry = AuditEntry.objects.get(action="test_destination")
    assert (entry.reason, entry.details["destination"]) == ("New URL", "ops")


def test_only_the_test_of_approvers_mail_takes_an_address(add_webhook, mailbox):
    add_webhook("ops")
    api, to = Api(), {"to": "me@example.com"}
    tries = [("ops", to), ("approvers", {}), ("approvers", {"to": "a@example.com\nb"}), ("no", {}), ("approvers", to)]
    assert [api.post(f"/destinations/{name}/test", body).status_code for name, body in tries] == [400] * 3 + [404, 202]
    run_tasks()
    assert mailbox.recipients == ["me@example.com"]


@pytest.mark.parametrize("limit", [{"functions": ["pay"]}, {"sees_data": False}], ids=str)
def test_a_limited_admin_is_refused(add_webhook, limit):
    add_webhook("ops")
    api, admin = Api(**limit), signed_in(**limit)
    replies = [api.get("/destinations"), api.get("/destinations/ops/deliveries"), api.post("/destinations/ops/test")]
    replies += [admin.post(f"/settings/alerts/{path}") for path in ("", "destinations/ops/", "destinations/ops/test/")]
    assert {reply.status_code for reply in replies} == {403}


@pytest.mark.slow
def test_in_a_browser(engine, add_webhook, mailbox, tab):
    receiver = add_webhook("ops")
    page = tab("/settings/")
    page.get_by_role("link", name="Alerts").click()
    page.get_by_role("link", name="Send a test to ops").click()
    page.get_by_role("button", name="Send test").dblclick()
    expect(page.locator("tbody")).to_contain_text("Queued")
    run_tasks()
    expect(page.locator("tbody")).to_contain_text("Delivered")
    assert len(receiver.requests) == 1
    page.set_viewport_size(PHONE)
    assert_accessible(page)

    page.goto("/settings/audit/")
    page.get_by_role("link", name="Change how long").click()
    page.get_by_label("Days").fill("90")
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#audit-retention")).to_contain_text("kept for 90 days")


@pytest.mark.slow
def test_a_real_scheduler_mails_that_no_worker_is_alive(mailbox, launch):
    variables = {
        "DURABLE_ALERTS": '[{"name": "ops", "email": "ops@example.com"}]',
        "DURABLE_ALERT_AFTER_SECONDS": "1",
        "DURABLE_EMAIL_FROM": "durable@example.com",
    }
    assert "needs a mail server" in launch.command("scheduler", environment=variables).stderr
    server = {"DURABLE_SMTP_HOST": "127.0.0.1", "DURABLE_SMTP_PORT": str(mailbox.port), "DURABLE_SMTP_SECURITY": "none"}
    scheduler = launch("scheduler", environment=variables | server)
    (message,) = eventually(lambda: mailbox.to("ops@example.com"), 120)
    assert message["Subject"] == "[Durable Admin] No worker is alive"
    assert scheduler.stop() == 0
