"""Searching, erasing and duplicates at each stage of a conversion, and processes whose encryption keys differ."""

import json
import threading
from io import StringIO
from uuid import uuid4

import pytest
from aws_durable_execution_sdk_python.config import CallbackConfig, Duration
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection, transaction
from django.test import Client
from django.urls import reverse

import durable_admin
from durable_admin import Limit, idempotent
from executions.database import clock, sql
from executions.encryption import conversion, keyring
from executions.errors import Conflict
from executions.models import AuditEntry, Event, Execution, IdempotencyKey, LogLine, Process, encryption
from executions.models.fields import Stored
from executions.models.notice import Notice
from executions.notifications import outbox
from executions.queries import matching
from executions.queries.search import Filters
from executions.server import startup
from executions.services import actions, retention, signals
from tests.encryption.support import NEW, OLD, OTHER, encrypt
from tests.support.api import Api
from tests.support.runs import ADMIN
from tests.support.waiting import eventually

# Each takes the database one stage further.
STAGES = {
    "turned on": lambda keys: keys(OLD),
    "converted": lambda keys: encrypt(),
    "rotating": lambda keys: keys(NEW, OLD),
    "rotated": lambda keys: (encrypt(), keys(NEW)),
}


def found(**filters):
    return set(Filters.parse(filters).apply(Execution.objects.all(), sees_data=True).values_list("id", flat=True))


def worker_with(key_ids):
    now = clock.now()
    values = {"role": "worker", "host": "elsewhere", "pid": 7, "started_at": now, "seen_at": now}
    Process.objects.update_or_create(id="elsewhere", defaults=values | {"encryption_keys": key_ids})


@pytest.fixture
def shop(engine):
    @engine.function(search=["who"], idempotency_key="id", concurrency_key="tenant", max_per_key=1)
    def shop(event, context):
        context.logger.info("Waiting for %s", event["who"])
        return context.wait_for_signal("go").data

    return lambda id, who="Ann@example.com", tenant="acme": engine.start(
        "shop", {"id": id, "who": who, "tenant": tenant}
    )


def test_search_duplicates_and_slots_work_at_every_stage(engine, keys, shop):
    calls = []
    once = idempotent(key="id", validate="amount", scope="once")(lambda message: calls.append(message["id"]) or "done")
    runs, alike = [], shop("alike", who="Bob", tenant="other")

    for stage, enter in {"in the clear": lambda keys: None, **STAGES}.items():
        enter(keys)
        runs.append(shop(stage))
        signals.send(ADMIN, runs[0].id, "noted", id=stage)
        for earlier, run in zip(["in the clear", *STAGES], runs, strict=False):
            assert shop(earlier).id == run.id
            assert signals.send(ADMIN, runs[0].id, "noted", id=earlier).repeated
            assert once({"id": earlier, "amount": 1}) == "done"
        assert found(q="who=ann@EXAMPLE.com") == found(concurrency_key="acme") == {run.id for run in runs}
        assert found(q="who=bob") == set()
        assert found(q="who=Bob") == {alike.id}
        assert matching.near_matches(Execution.objects.all(), "who=BOB", sees_data=True) == ["who=Bob"]
        assert [run.row.holds_slot for run in runs] == [True] + [False] * (len(runs) - 1)
        assert [key["key"] for key in Api().all("/idempotency-keys", q="in the clear")] == ["in the clear"] * 2

    assert calls == ["in the clear", *STAGES]
    assert len(signals.send_to_function(ADMIN, "shop", "go", "1", where="who=ann@example.com")) == len(runs)
    engine.settle()
    assert [(run.result, run.logs) for run in runs] == [(1, ["Waiting for Ann@example.com"])] * len(runs)


@pytest.mark.parametrize("stages", range(1, len(STAGES) + 1))
def test_erase_finds_rows_of_every_age(engine, keys, shop, stages):
    removed, alike, runs = shop("removed", who="Ann", tenant="x"), shop("alike", who="ANN"), [shop("old", who="Ann")]
    actions.stop(ADMIN, removed.id, "Ann asked")
    actions.delete(ADMIN, removed.id)
    for stage in list(STAGES)[:stages]:
        STAGES[stage](keys)
        runs.append(shop(stage, who=" Ann"))

    receipt = retention.erase(ADMIN, "who=Ann", dry_run=False)

    assert [row.id for row in receipt.erased] == [run.id for run in runs]
    assert ([row.id for row in receipt.near_matches], receipt.removed_earlier) == ([alike.id], 1)
    assert not AuditEntry.objects.exclude(reason="").exists()
    assert actions.start(ADMIN, "shop", json.dumps({"id": "old", "who": "Ann", "tenant": "acme"})).gone


def test_a_retry_of_an_older_execution_joins_the_same_queue(engine, keys, shop):
    older = shop("older")
    actions.stop(ADMIN, older.id)
    keys(OLD)
    newer = shop("newer")
    engine.retry(older)
    assert (newer.row.holds_slot, older.row.queued_for_slot) == (True, True)
    signals.send(ADMIN, newer.id, "go")
    engine.settle()
    encrypt()
    assert older.row.holds_slot
    assert LogLine.objects.filter(execution_id=older.id).exists()


def test_a_limit_counts_the_steps_from_before_encryption(engine, keys):
    limit = Limit("mail", rate=1, per=3600).for_key("ann")
    engine.function(lambda event, context: context.step(lambda: 1, limit=limit), name="mail")
    assert engine.start("mail").status == "SUCCEEDED"
    keys(OLD)
    assert engine.start("mail").row.waiting_for == "limit"


def test_text_that_looks_like_ciphertext_stays_text(engine, keys):
    engine.function(lambda event, context: context.logger.info(event["who"]), name="logs", search=["who"])
    keys(OLD, start_up=False)
    texts = [encryption.seal(b"secret", encryption.first_id()), "\uffff#abc", "\uffff>x", "\uffff0041\0"]
    keys()
    runs = [engine.start("logs", {"who": text}) for text in texts]
    for enter in [lambda keys: None, *STAGES.values()]:
        enter(keys)
        assert [(*run.logs, run.row.search_fields.get().value) for run in runs] == [(text, text) for text in texts]


def test_an_altered_value_is_refused(engine, keys, shop):
    keys(OLD)
    run = shop("a")
    stored = Event.objects.filter(number=1).values_list(Stored("payload"), flat=True).get()
    altered = stored[:40] + ("B" if stored[40] == "A" else "A") + stored[41:]
    connection.cursor().execute("UPDATE executions_event SET payload = %s WHERE number = 1", [altered])
    with pytest.raises(ValueError, match="damaged or altered"):
        _ = run.events
    keys(NEW, OLD)
    with pytest.raises(Conflict, match=r"Cannot read payload in the row .* of executions_event"):
        encrypt()
    assert len(keyring.needed()) == 2


def test_a_missing_wrong_or_mistyped_key_stops_start_up_by_name(engine, keys):
    keys(OLD)
    needed = encryption.first_id()
    for listed in ((), (NEW,)):
        with pytest.raises(ImproperlyConfigured, match=f"{needed}, and DURABLE_ENCRYPTION_KEYS"):
            keys(*listed)
    with pytest.raises(ImproperlyConfigured, match="number 2 in DURABLE_ENCRYPTION_KEYS") as refusal:
        keys(OLD, NEW[:-5])
    assert NEW[:-5] not in str(refusal.value)
    for typed in (f'\ufeff"{OLD}" ,\r\n', OLD.rstrip("="), OLD.replace("-", "+").replace("_", "/"), f"{OLD} {OLD}"):
        keys(typed)
        assert list(encryption.keys()) == [needed]


def test_a_rolling_deploy_never_writes_what_a_running_worker_cannot_read(engine, keys):
    worker_with("")
    with pytest.raises(ImproperlyConfigured, match="worker elsewhere:7 could not read encrypted data"):
        keys(OLD)
    Process.objects.all().delete()
    keys(OLD, NEW)
    old, new = encryption.keys()
    worker_with(old)
    with pytest.raises(ImproperlyConfigured, match="First give it to every process"):
        keys(NEW, OLD)
    worker_with(f"{old},{new}")
    keys(NEW, OLD)
    with pytest.raises(ImproperlyConfigured, match="would go on using another encryption key"):
        encrypt()
    with pytest.raises(ImproperlyConfigured, match=old):
        keys(NEW)
    worker_with(f"{new},{old}")
    keys(NEW, OLD)
    assert f"You may drop the encryption key {old}, number 2" in encrypt()
    with pytest.raises(ImproperlyConfigured, match="has been replaced"):
        keys(OLD, NEW)


def test_an_application_with_other_keys_writes_nothing(engine, keys, shop):
    run, order = shop("first"), {"id": "first", "who": "Ann", "tenant": "acme"}
    once = idempotent(key="id", scope="once")(lambda message: calls.append(message))
    calls = []
    keys(OLD, start_up=False)
    with pytest.raises(ImproperlyConfigured, match="the database is not encrypted yet"):
        durable_admin.start("shop", order)
    keys(OLD)
    once(order)
    keys(NEW, OLD)
    encrypt()

    for listed in ((), (OTHER,), (OLD, NEW), (OTHER, NEW)):
        keys(*listed, start_up=False)
        for write in (
            lambda: durable_admin.start("shop", order | {"id": "second"}),
            lambda: signals.send(ADMIN, run.id, "other", "1"),
            lambda: once({"id": "second"}),
        ):
            with pytest.raises((IntegrityError, ImproperlyConfigured), match="DURABLE_ENCRYPTION_KEYS"):
                write()
    keys(start_up=False)
    with pytest.raises(IntegrityError, match="DURABLE_ENCRYPTION_KEYS"):
        once(order)
    assert (len(calls), Execution.objects.count(), IdempotencyKey.objects.count()) == (1, 1, 2)


def test_a_heartbeat_cannot_bring_back_an_encryption_key_that_was_retired(engine, keys):
    config = CallbackConfig(heartbeat_timeout=Duration.from_hours(1))
    engine.function(lambda event, context: context.create_callback(config=config).result(), name="beats")
    keys(OLD)
    run = engine.start("beats")
    keys(NEW, OLD)
    encrypt()

    keys(OLD, NEW, start_up=False)  # a web server that was not restarted
    with pytest.raises(IntegrityError, match="DURABLE_ENCRYPTION_KEYS"):
        actions.heartbeat_callback(ADMIN, run.callbacks[0])

    keys(NEW)
    actions.heartbeat_callback(ADMIN, run.callbacks[0])
    engine.answer(run, "done")
    assert run.status == "SUCCEEDED"


def test_a_dry_run_neither_turns_encryption_on_nor_adds_an_encryption_key(engine, keys, shop):
    def dry_run(*listed):
        keys(*listed, start_up=False)
        call_command("encrypt", "--dry-run", stdout=(said := StringIO()))
        return said.getvalue()

    shop("a")
    counted = dry_run(OLD)
    assert keyring.needed() == []
    worker_with("")
    assert dry_run(OLD) == counted
    assert "Would encrypt 0" not in counted

    Process.objects.all().delete()
    keys(OLD)
    needed = keyring.needed()
    dry_run(NEW, OLD)
    assert keyring.needed() == needed
    with pytest.raises(CommandError, match=needed[0]):
        dry_run(NEW)


def test_migrating_a_new_database_is_enough_for_an_application_to_start_executions(engine, keys, shop):
    keys(OLD, start_up=False)
    startup.encrypt_if_new()
    assert shop("a").logs == ["Waiting for Ann@example.com"]


def test_an_interrupted_conversion_carries_on(engine, keys, shop, monkeypatch):
    monkeypatch.setattr(conversion, "_BATCH_ROWS", 2)
    runs = [shop(str(number), tenant=number) for number in range(3)]
    keys(OLD)
    events = conversion.Table(Event)
    total = events.count()
    assert next(events.convert()) == 2
    assert events.count() == total - 2
    encrypt()
    assert events.count() == 0
    assert [json.loads(run.events[0].payload)["id"] for run in runs] == ["0", "1", "2"]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")
def test_conversion_does_not_overwrite_a_change_that_is_under_way(engine, keys, shop):
    run = shop("a")
    actions.pause(ADMIN, run.id, "before")
    keys(OLD)
    locked, passed_over = threading.Event(), threading.Event()

    def change():
        with transaction.atomic():
            Execution.objects.update(pause_reason="meanwhile")
            locked.set()
            passed_over.wait(60)
        connection.close()

    (other := threading.Thread(target=change)).start()
    locked.wait(60)
    batches = conversion.Table(Execution).convert()
    assert next(batches) == 0
    passed_over.set()
    other.join()
    assert (sum(batches), run.row.pause_reason) == (1, "meanwhile")


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")
def test_a_notice_that_is_delivered_while_it_is_converted_is_not_sent_again(engine, keys, monkeypatch):
    startup._check_key()
    Notice.objects.create(id=uuid4(), created_at=clock.now(), next_attempt_at=clock.now(), body="{}")
    keys(OLD)
    convert = conversion.Table._converted
    held_up = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"

    def record_delivery():
        with outbox.locked():
            outbox.finish(Notice.objects.all(), "DELIVERED")
        connection.close()

    def meanwhile(*arguments):
        sender.start()
        eventually(lambda: not sender.is_alive() or sql.run(held_up))
        return convert(*arguments)

    sender = threading.Thread(target=record_delivery)
    monkeypatch.setattr(conversion.Table, "_converted", meanwhile)
    assert sum(conversion.Table(Notice).convert()) == 1
    sender.join()
    assert list(Notice.objects.values_list("status", "next_attempt_at")) == [("DELIVERED", None)]


def test_pages_show_the_state_and_the_data(engine, keys, shop):
    browser, run = Client(), shop("a")
    browser.force_login(User.objects.create_superuser("root"))
    headings = ["is off", "older rows are not", "All data is encrypted<", "rotation is unfinished", "Retired."]
    for enter, heading in zip([lambda keys: None, *STAGES.values()], headings, strict=True):
        enter(keys)
        assert heading in browser.get(reverse("durable:encryption")).text
        assert "Ann@example.com" in browser.get(reverse("durable:execution", args=[run.id])).text
        logs = reverse("durable:execution_logs", args=[run.id])
        assert "Waiting for Ann" in browser.get(logs, {"q": "FOR ann"}).text
        assert "Waiting for Ann" not in browser.get(logs, {"q": "bob"}).text
