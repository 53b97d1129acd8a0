"""The single webhook of DURABLE_WEBHOOK_URL."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import connection

from executions.database import clock
from executions.models import Callback, Execution
from executions.models.notice import Notice
from executions.notifications import announcing
from executions.server import options
from executions.services import actions
from tests.notifications.receiver import SECRET, Receiver
from tests.notifications.scheduler import run_tasks
from tests.support.product import free_port
from tests.support.runs import ADMIN


@pytest.fixture
def receiver(settings):
    with Receiver() as receiver:
        settings.DURABLE_WEBHOOK_URL, settings.DURABLE_WEBHOOK_SECRET = receiver.url, SECRET
        yield receiver


def counts(receiver):
    return [message["data"]["failure"]["count"] for message in receiver.messages()]


def test_a_callback_that_begins_to_wait_is_announced_once(engine, receiver, settings):
    settings.DURABLE_PUBLIC_URL = "https://durable.example.com/"
    run = engine.start("release", {"title": "Ship it <!channel>?"}, name="first")
    run_tasks()
    run_tasks()

    (message,) = receiver.messages()
    assert message["type"] == "callback.waiting"
    assert message["data"]["callback"]["id"] == run.callbacks[0]
    assert message["data"]["callback"]["title"] == "Ship it <!channel>?"
    link = f"https://durable.example.com/executions/{run.id}/"
    assert message["text"] == f"release/first waits for an answer: Ship it &lt;!channel&gt;? {link}"
    assert list(Notice.objects.values_list("status", "body")) == [("DELIVERED", "")]


def test_failures_and_timeouts_are_announced_and_other_ends_are_not(engine, receiver):
    failed, late = engine.start("pay"), engine.start("slow")
    actions.stop(ADMIN, engine.start("slow").id)
    engine.start("fine")
    engine.advance(61)
    run_tasks()

    by_type = {message["type"]: message["data"] for message in receiver.messages()}
    assert len(receiver.requests) == 2
    assert by_type["execution.timed_out"]["execution"]["id"] == str(late.id)
    assert by_type["execution.failed"]["execution"]["arn"] == failed.row.arn
    assert by_type["execution.failed"]["failure"] == {
        "operation": "charge",
        "error_type": "ValueError",
        "error_message": "nul \0 and \ud800",
        "count": 1,
    }


def test_a_burst_is_announced_once_for_each_failure_group(engine, receiver, monkeypatch):
    monkeypatch.setattr(announcing, "_BATCH", 7)
    for _ in range(3):
        for number in range(20):
            engine.start("pay", {"message": f"card {number}"})
        run_tasks()
        clock.advance(60)
    engine.start("pay", {"down": True})
    run_tasks()

    assert [message["data"]["failure"]["error_type"] for message in receiver.messages()] == [
        "ValueError",
        "ConnectionError",
    ]
    assert not Notice.objects.exclude(body="").exists()

    clock.advance(announcing.BURST_GAP.total_seconds() + 1)
    engine.start("pay")
    run_tasks()
    assert counts(receiver) == [7, 1, 1]


def test_a_burst_that_goes_on_is_reported_again_after_an_hour(engine, receiver):
    for _ in range(17):
        engine.start("pay")
        run_tasks()
        clock.advance(240)
    assert counts(receiver) == [1, 15]


def test_several_schedulers_send_each_message_once(engine, receiver, monkeypatch):
    monkeypatch.setattr(announcing, "_BATCH", 3)
    for _ in range(15):
        engine.start("pay")
        engine.start("release", {"title": "Go?"})

    def scheduler(_):
        run_tasks()
        connection.close()

    with ThreadPoolExecutor(4) as schedulers:
        list(schedulers.map(scheduler, range(4)))
    run_tasks()
    assert sorted(message["type"] for message in receiver.messages()) == ["callback.waiting"] * 15 + [
        "execution.failed"
    ]


@pytest.mark.parametrize("refusal", [500, 404, 302])
def test_it_is_retried_with_backoff_until_it_is_taken(engine, receiver, refusal):
    receiver.status = refusal
    engine.start("pay")
    for _ in range(12):
        run_tasks()
        clock.advance(301)
    run_tasks()
    run_tasks()
    assert (len(receiver.requests), Notice.objects.get().last_error) == (13, f"HTTP {refusal}")

    receiver.status = 200
    for _ in range(2):
        clock.advance(301)
        run_tasks()
    assert len(receiver.messages()) == 14
    assert len({(path, headers["webhook-id"], body) for path, headers, body in receiver.requests}) == 1


def test_it_waits_for_a_receiver_that_is_down(engine, receiver, settings, caplog):
    settings.DURABLE_WEBHOOK_URL = f"http://127.0.0.1:{free_port()}/secret-path"
    engine.start("pay")
    run_tasks()
    assert "Webhook not delivered" in caplog.text
    assert "secret-path" not in caplog.text

    settings.DURABLE_WEBHOOK_URL = receiver.url
    clock.advance(2)
    run_tasks()
    assert len(receiver.messages()) == 1


def test_deleting_an_execution_takes_its_undelivered_message(engine, receiver):
    receiver.status = 503
    run = engine.start("pay")
    run_tasks()
    actions.delete(ADMIN, run.id)
    assert not Notice.objects.exists()


def test_a_failure_after_a_retry_is_announced_again(engine, receiver):
    run = engine.start("pay")
    run_tasks()
    clock.advance(600)
    actions.retry(ADMIN, run.id)
    engine.settle()
    run_tasks()
    assert counts(receiver) == [1, 1]


def test_without_a_url_nothing_is_kept_for_later(engine):
    engine.start("pay")
    engine.start("release", {"title": "Go?"})
    run_tasks()
    assert not Notice.objects.exists()
    assert not Execution.objects.filter(announced=False).exists()
    assert not Callback.objects.filter(announced=False).exists()


def test_a_whsec_secret_is_decoded(engine, receiver, settings):
    key = bytes(range(32))
    settings.DURABLE_WEBHOOK_SECRET = "whsec_" + base64.b64encode(key).decode()
    engine.start("pay")
    run_tasks()
    assert len(receiver.messages(key)) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DURABLE_WEBHOOK_URL", "localhost/hook"),
        ("DURABLE_WEBHOOK_URL", "file:///hook"),
        ("DURABLE_WEBHOOK_URL", "http://user:password@127.0.0.1/"),
        ("DURABLE_WEBHOOK_URL", "http://127.0.0.1:port/"),
        ("DURABLE_WEBHOOK_SECRET", ""),
        ("DURABLE_WEBHOOK_SECRET", "whsec_not base64"),
        ("DURABLE_BROKER_URL", "localhost:6379"),
        ("DURABLE_STEP_CONNECTIONS", "many"),
    ],
)
def test_a_wrong_option_is_named_at_start_up(receiver, settings, name, value):
    setattr(settings, name, value)
    with pytest.raises(ImproperlyConfigured, match=name):
        options.check()
