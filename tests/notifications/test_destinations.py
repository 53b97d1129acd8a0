import base64
import json
import socket
from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured
from standardwebhooks import Webhook, WebhookVerificationError

from durable_admin import mail_settings
from executions.database import clock
from executions.models.notice import Notice
from executions.notifications import announcing, deliveries, destinations, outbox, webhook
from executions.notifications.sender import Sender
from executions.server import options
from executions.services import actions, alerts
from tests.notifications.receiver import SECRET
from tests.notifications.scheduler import run_tasks
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN
from tests.support.waiting import eventually

HOOK = {"name": "ops", "webhook": "http://127.0.0.1/secret-path", "secret": SECRET}


def kinds(receiver):
    return sorted(message["type"] for message in receiver.messages())


def test_each_gets_its_functions_and_kinds(engine, add_webhook):
    everything, payments = add_webhook("all"), add_webhook("payments", functions=["pa*", "slow"])
    timeouts = add_webhook("timeouts", kinds="Execution.Timed_Out, work.overdue")
    for function in ("pay", "slow", "release"):
        engine.start(function, {"title": "Go?"})
    engine.advance(61)
    run_tasks()
    assert kinds(everything) == ["callback.waiting", "execution.failed", "execution.timed_out"]
    assert kinds(payments) == ["execution.failed", "execution.timed_out"]
    assert kinds(timeouts) == ["execution.timed_out"]


def test_error_text_and_titles_go_only_where_they_are_asked_for(engine, add_webhook):
    plain, errors, titles = add_webhook("plain"), add_webhook("e", error_text=True), add_webhook("t", titles=True)
    engine.start("pay", {"message": "CARD"})
    engine.start("release", {"title": "SALARY"})
    run_tasks()
    sent = [json.dumps(receiver.messages()) for receiver in (plain, errors, titles)]
    assert [("CARD" in text, "SALARY" in text) for text in sent] == [(False, False), (True, False), (False, True)]
    assert all(len(receiver.requests) == 2 for receiver in (plain, errors, titles))


def test_a_failed_undo_is_its_own_kind_or_else_a_failure(engine, add_webhook):
    @engine.function
    def trip(event, context):
        def fail(*_):
            raise ValueError

        context.step(lambda: "seat", name="seat", undo=fail, config=NO_RETRY)
        context.wait(60)

    everything, undos = add_webhook("all"), add_webhook("undos", kinds=["undo.failed"])
    failures = add_webhook("failures", kinds=["execution.failed"])
    run = engine.start("trip")
    actions.cancel(ADMIN, run.id)
    engine.run(run.id)
    run_tasks()
    run_tasks()
    assert (kinds(everything), kinds(undos), kinds(failures)) == (["undo.failed"],) * 2 + (["execution.failed"],)
    assert undos.messages()[0]["data"]["failure"]["failed_undos"] == 1


@pytest.mark.parametrize("padded", [True, False])
def test_the_standard_webhooks_library_accepts_the_signature(engine, add_webhook, padded):
    secret = "whsec_" + base64.b64encode(bytes(range(32))).decode().rstrip("" if padded else "=")
    receiver = add_webhook("ops", secret=secret, error_text=True)
    engine.start("pay", {"message": "Carte refusée"})
    run_tasks()
    ((_, headers, body),) = receiver.requests
    assert Webhook(secret).verify(body, dict(headers))["data"]["failure"]["error_message"] == "Carte refusée"
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(body + b" ", dict(headers))


def test_one_that_never_answers_holds_up_no_other(engine, add_webhook, monkeypatch):
    monkeypatch.setattr(webhook, "_TIMEOUT_SECONDS", 600)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        add_webhook("silent", webhook=f"http://127.0.0.1:{silent.getsockname()[1]}/")
        add_webhook("down").status = 503
        well, sender = add_webhook("well"), Sender()
        for _ in range(3):
            engine.start("release", {"title": "Go?"})
        announcing.work()
        eventually(lambda: not sender.work() and Notice.objects.filter(status="DELIVERED").count() == 3)
        assert len(well.messages()) == 3
        stuck = Notice.objects.get(destination="silent", status="SENDING")

        clock.advance(deliveries.LONGEST_ATTEMPT.seconds + 1)
        sender.work()
        stuck.refresh_from_db()
        assert (stuck.status, stuck.last_error) == ("QUEUED", "No complete answer in 50 s")


def test_what_a_killed_scheduler_was_sending_is_sent_again(engine, add_webhook):
    receiver = add_webhook("ops")
    engine.start("pay")
    announcing.work()
    deliveries.claim(destinations.configured()[0])
    run_tasks()
    assert not receiver.requests
    clock.advance(61)
    run_tasks()
    assert len(receiver.requests) == 1


def test_old_records_go_and_what_is_still_needed_stays(engine, add_webhook, monkeypatch):
    monkeypatch.setattr(outbox, "RECORDS_KEPT", 2)
    receiver = add_webhook("ops")
    engine.start("pay")
    for _ in range(4):
        run_tasks()
        engine.start("release", {"title": "Go?"})
    run_tasks()
    outbox.tidy()
    assert sorted(Notice.objects.values_list("kind", flat=True)) == ["callback.waiting"] * 2 + ["execution.failed"]

    receiver.status = 500
    engine.start("release", {"title": "Go?"})
    announcing.work()
    alerts.send_test(ADMIN, "ops")
    clock.advance(timedelta(days=31).total_seconds())
    outbox.tidy()
    assert list(Notice.objects.values_list("kind", "status")) == [("callback.waiting", "QUEUED")]


def test_the_variable_is_json(monkeypatch):
    monkeypatch.setenv("DURABLE_ALERTS", "\ufeff" + json.dumps([HOOK], indent=2).replace("\n", "\r\n"))
    assert [destination.name for destination in destinations.configured()] == ["ops"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("[{name: ops}]", "must be JSON"),
        (HOOK, "must be a list"),
        ([HOOK, HOOK], "'ops' is taken"),
        ([HOOK | {"name": "approvers"}], "'approvers' is taken"),
        ([HOOK | {"name": "a/b"}], "Destination 1 .* needs a name"),
        ([HOOK | {"function": "pay"}], "no option 'function'"),
        ([HOOK | {"kinds": ["failed"]}], "no kind 'failed'"),
        ([HOOK | {"functions": []}], "at least one"),
        ([HOOK | {"titles": "false"}], "true or false"),
        ([HOOK | {"secret": "short"}], "whsec_"),
        ([HOOK | {"webhook": "ftp://127.0.0.1/secret-path"}], "http://"),
        ([HOOK | {"email": "a@example.com"}], "either webhook or email"),
        ([{"name": "ops", "email": "a@example.com\nBcc: b@example.com"}], "not an e-mail address"),
    ],
)
def test_a_mistake_is_named_at_start_up_without_its_secrets(settings, value, cause):
    settings.DURABLE_ALERTS = value
    with pytest.raises(ImproperlyConfigured, match=cause) as refusal:
        options.check()
    assert "DURABLE_ALERTS" in str(refusal.value)
    assert "secret-path" not in str(refusal.value)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (587, True, False)),
        ({"PORT": " 465 "}, (465, False, True)),
        ({"SECURITY": "None"}, (25, False, False)),
        ({"PORT": "smtp"}, "DURABLE_SMTP_PORT"),
        ({"HOST": "localhost:25"}, "DURABLE_SMTP_HOST"),
        ({"USER": "me"}, "DURABLE_SMTP_PASSWORD"),
    ],
)
def test_the_mail_servers_variables(monkeypatch, variables, expected):
    monkeypatch.setenv("DURABLE_EMAIL_FROM", "Durable <durable@example.com>")
    for name, value in ({"HOST": "localhost"} | variables).items():
        monkeypatch.setenv(f"DURABLE_SMTP_{name}", value)
    if isinstance(expected, str):
        with pytest.raises(ImproperlyConfigured, match=expected):
            mail_settings.from_environment()
    else:
        found = mail_settings.from_environment()
        assert (found["EMAIL_PORT"], found["EMAIL_USE_TLS"], found["EMAIL_USE_SSL"]) == expected
