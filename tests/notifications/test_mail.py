from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test import Client

from durable_admin import request_approval
from durable_admin.testing import Durable
from executions.auth.principal import Principal
from executions.database import clock
from executions.models import Member
from executions.models.notice import Notice, Reminder
from executions.notifications import announcing
from executions.retention import purge
from executions.services import actions, retention
from tests.notifications.scheduler import run_tasks
from tests.support.browser import make_user
from tests.support.runs import ADMIN
from tests.support.scan import tables_holding

OPS, FINANCE = "ops@example.com", {"group": "finance"}


def person(name, role="approver", group="finance", **grant):
    user = make_user(role, name, **grant)
    user.email = f"{name}@example.com"
    user.save()
    user.groups.add(Group.objects.get_or_create(name=group)[0])
    return user


def approve(run):
    actions.succeed_callback(Principal("someone", "admin", groups=frozenset(["finance"])), run.callbacks[0], None)


def test_a_failure_is_mailed_to_each_address_and_a_wrong_one_costs_the_others_nothing(engine, mailbox, settings):
    settings.DURABLE_ALERTS = [{"name": "ops", "email": ["gone@example.com", OPS], "error_text": True}]
    mailbox.refused = {"gone@example.com"}
    run = engine.start("pay", name="first")
    for _ in range(3):
        run_tasks()
        clock.advance(10)

    (message,) = mailbox.to(OPS)
    assert message["Subject"] == "[Durable Admin] pay/first failed at charge: ValueError"
    assert message["From"] == "Durable <durable@example.com>"
    assert "Error: nul and\r\n" in message.get_content()
    assert f"https://durable.example.com/executions/{run.id}/" in message.get_content().split()
    assert Notice.objects.get(status="QUEUED").last_error == "SMTP 550 No such user"


def test_users_text_stays_text(engine, mailbox):
    person("ann")
    title = "Pay?\r\nBcc: x@example.com\r\n\r\n<b>é</b> =?utf-8?q?=0Afake?= \u202e\u2028https://example.com/\n.\n" * 40
    engine.start("release", {"title": title, "options": FINANCE})
    run_tasks()
    engine.start("release", {"title": "=?utf-8?q?other?=", "options": FINANCE})
    run_tasks()

    first, second = mailbox.to("ann@example.com")
    assert mailbox.recipients == ["ann@example.com"] * 2
    assert (first["Bcc"], first.get_content_type()) == (None, "text/plain")
    assert "answer: Pay? Bcc: x@example.com <b>é</b> = ?utf-8?q?=0Afake?= https://" in first["Subject"]
    assert second["Subject"].endswith("= ?utf-8?q?other?=")
    (link,) = [line for line in first.get_content().splitlines() if line.startswith("http")]
    assert link.startswith("https://durable.example.com/approvals/")


def test_failures_that_all_differ_make_few_mails_which_account_for_all(engine, mailbox, settings):
    settings.DURABLE_ALERTS = [{"name": "ops", "email": OPS}]

    def scheduler(_):
        run_tasks()
        connection.close()

    with ThreadPoolExecutor(2) as schedulers:
        for number in range(30):
            engine.start("pay", {"step": f"charge {number}"})
            if number < 6:
                list(schedulers.map(scheduler, range(2)))
    announcing.work()
    clock.advance(900)
    run_tasks()
    last = mailbox.to(OPS)[-1]
    assert len(mailbox.received) < 7
    assert last.get_content().count("/executions/") == 20
    assert "more are not listed here" in last.get_content()
    assert Notice.objects.filter(status="DELIVERED").count() == 30


def test_an_approval_is_mailed_to_those_who_may_answer_it(engine, mailbox):
    person("ann"), person("operator", "operator", sees_data=False)
    person("viewer", "viewer"), person("limited", functions=["pay"]), person("admin", "admin", group="legal")
    User.objects.filter(id=person("left").id).update(is_active=False)
    Member.objects.filter(user=person("customer")).delete()
    run = engine.start("release", {"title": "Refund order 7?", "options": FINANCE})
    engine.start("release", {"title": "For anyone"})
    run_tasks()

    assert mailbox.recipients == ["ann@example.com", "operator@example.com"]
    (message,) = mailbox.to("ann@example.com")
    assert message["Subject"] == "[Durable Admin] Waiting for an answer: Refund order 7?"
    assert "the details" not in message.get_content()
    path = f"/approvals/{run.callbacks[0]}/"
    assert f"https://durable.example.com{path}" in message.get_content().splitlines()
    assert "login" in Client().get(path)["Location"]


def test_a_group_that_cannot_be_reached_is_recorded_and_the_mail_can_be_turned_off(engine, mailbox, settings):
    engine.start("release", {"title": "Go?", "options": FINANCE})
    run_tasks()
    assert "Nobody in the group finance" in Notice.objects.get(status="FAILED").last_error

    person("ann")
    settings.DURABLE_APPROVAL_EMAIL = False
    engine.start("release", {"title": "Go?", "options": FINANCE})
    run_tasks()
    assert (mailbox.received, Notice.objects.count()) == ([], 1)


def test_mail_that_was_held_up_goes_only_if_it_is_still_true(engine, mailbox):
    person("ann"), (bob := person("bob"))
    decided, _ = [engine.start("release", {"title": title, "options": FINANCE}) for title in ("Decided", "Open")]
    announcing.work()
    approve(decided)
    bob.groups.clear()
    run_tasks()
    assert mailbox.recipients == ["ann@example.com"]
    assert "Decided" not in mailbox.received[0][1].as_string()
    assert Notice.objects.filter(status="WITHDRAWN", body="").count() == 3


def test_one_reminder_is_sent_and_none_once_it_is_decided_or_over(engine, mailbox, add_webhook):
    person("ann")
    receiver, options = add_webhook("ops", kinds=["approval.reminder"]), FINANCE | {"remind_after": 3600}
    decided, stopped, _ = [engine.start("release", {"title": title, "options": options}) for title in "ABC"]
    engine.start("release", {"title": "D", "options": options | {"timeout": 1800}})
    run_tasks()
    approve(decided)
    actions.stop(ADMIN, stopped.id)
    counts = []
    for seconds in (3000, 700, 86400):
        clock.advance(seconds)
        run_tasks()
        counts.append((len(mailbox.received), len(receiver.requests)))
    assert counts == [(1, 0), (2, 1), (2, 1)]
    assert mailbox.received[1][1]["Subject"] == "[Durable Admin] Reminder: C"


def test_an_approval_in_flight_replays_under_code_that_asks_for_a_reminder(engine):
    options = {}
    engine.function(lambda event, context: request_approval(context, "Go?", **options).by, name="ask")
    run = engine.start("ask")
    options["remind_after"] = timedelta(hours=1)
    engine.answer(run)
    assert run.result == ADMIN.name


@pytest.mark.parametrize("delay", [0, -1, "1 day", True, 1e30])
def test_a_wrong_delay_is_named(engine, delay):
    run = engine.complete("release", {"title": "Go?", "options": {"remind_after": delay}})
    assert "remind_after must be" in run.row.error_message


def test_the_fixture_shows_reminders_and_sends_nothing(engine, mailbox):
    @engine.function
    def refund(event, context):
        return bool(request_approval(context, "Refund?", group="finance", timeout=3 * 86400, remind_after=timedelta(1)))

    person("ann")
    with closing(Durable()) as durable:
        early, late = durable.start(refund), durable.start(refund)
        durable.advance(hours=23)
        early.answer("approval")
        assert late.reminders == []
        durable.advance(days=5)
        assert (early.reminders, late.status) == ([], "FAILED")
        assert [(each.name, each.title, each.group) for each in late.reminders] == [("approval", "Refund?", "finance")]
    assert mailbox.received == []


def test_erase_and_purge_take_notices_records_and_reminders(engine, mailbox):
    person("ann"), person("bob")
    mailbox.refused = {"bob@example.com"}
    options = FINANCE | {"remind_after": 60}
    _, other = [engine.start("release", {"who": who, "title": who, "options": options}) for who in ("MARKER", "other")]
    run_tasks()
    assert "notice" in tables_holding("MARKER")
    receipt = retention.erase(ADMIN, "who=MARKER", dry_run=False)
    assert (receipt.rows["notices"], receipt.rows["reminders"], tables_holding("MARKER")) == (2, 1, set())

    actions.stop(ADMIN, other.id)
    clock.advance(timedelta(days=100).total_seconds())
    purge.work()
    assert (Notice.objects.count(), Reminder.objects.count()) == (0, 0)
