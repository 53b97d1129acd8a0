import json
import subprocess
import threading
from pathlib import Path

import pytest
from django.db import connection

from durable_admin import idempotent, request_approval
from executions.database import clock
from executions.errors import Invalid
from executions.models import AuditEntry, Execution, IdempotencyKey
from executions.notifications import announcing
from executions.retention import erase
from executions.scheduler import statistics
from executions.services import actions, bulk, retention
from tests.support.api import Api
from tests.support.engine import NO_RETRY
from tests.support.jobs import run_jobs
from tests.support.product import free_port
from tests.support.runs import ADMIN, Run
from tests.support.scan import tables_holding
from tests.support.threads import in_thread

MARKER = "marker-5f3a"


@idempotent(key="card", validate="who")
def charge(payment):
    return payment


def fail(message):
    raise ValueError(message)


@pytest.fixture(autouse=True)
def functions(engine):
    @engine.function(search=["who"], idempotency_key="card", retention_days=1)
    def order(event, context):
        who = event["who"]
        context.step(lambda step: step.logger.info(who) or charge(event), name=f"charge {who}")
        context.invoke("ship", {"to": who, "slow": event.get("then") == "ship slowly"})
        if event.get("then") == "fail":
            context.step(lambda: fail(who), name=f"check {who}", config=NO_RETRY)
        if event.get("then") == "ask":
            request_approval(context, f"Refund {who}?", details=event)
        return who

    @engine.function
    def ship(event, context):
        context.wait(3600 if event["slow"] else 1)
        return event


def erased(search="who=42", **options):
    return retention.erase(ADMIN, search, **{"dry_run": False} | options)


def ids(listed):
    return {row.id for row in listed}


def test_no_table_holds_the_marker_afterwards(engine, settings):
    settings.DURABLE_WEBHOOK_URL, settings.DURABLE_WEBHOOK_SECRET = f"http://127.0.0.1:{free_port()}/", "s" * 32
    fates = ["succeed", "fail", "ask", "ask", "ship slowly"]
    events = [{"who": MARKER, "card": f"{MARKER}-{n}", "then": then} for n, then in enumerate(fates)]
    _, failed, approved, asking, _ = [engine.start("order", event, name=event["card"]) for event in events]
    other = engine.start("order", {"who": "someone else", "card": "other"})
    engine.advance(5)
    announcing.work()
    actions.succeed_callback(ADMIN, approved.callbacks[0], None, f"Spoke to {MARKER}")
    actions.pause(ADMIN, asking.id, f"{MARKER} called")
    bulk.submit(ADMIN, "retry", Execution.objects.filter(id=failed.id), f"For {MARKER}")
    run_jobs(engine, 3)
    statistics.tally()
    assert tables_holding(MARKER) >= {
        *("execution", "event", "operation", "logline", "searchfield", "callback"),
        *("idempotencykey", "auditentry", "job", "notice"),
    }

    receipt = Api().post("/erase", {"search": f"who={MARKER}", "reason": f"Request 9 from {MARKER}"}).data
    assert (len(receipt["erased"]), receipt["stopped"], receipt["rows"]["idempotency_keys"]) == (10, 3, 10)
    assert receipt["kept_by_hold"] == receipt["kept_copies"] == []
    assert all(actions.start(ADMIN, "order", json.dumps(event)).gone for event in events)
    assert charge(events[0]) is None
    engine.advance(7200)
    assert tables_holding(MARKER) == set()
    if connection.vendor == "sqlite":
        for suffix in ("", "-wal"):
            # In another process: closing the file here would drop this one's locks on it.
            path = Path(f"{connection.settings_dict['NAME']}{suffix}")
            assert subprocess.run(["grep", "-q", MARKER, path]).returncode == 1
    assert (other.result, Execution.objects.count()) == ("someone else", 2)
    trail = AuditEntry.objects.filter(execution_id=approved.id).order_by("id").values_list("action", "reason")
    assert list(trail) == [("start", ""), ("approve", ""), ("erase", "Request 9 from [erased]")]


def test_the_preview_changes_nothing_and_says_what_the_receipt_will(engine):
    engine.complete("order", {"who": 42, "card": 1})
    engine.start("order", {"who": "42", "card": 2, "then": "ship slowly"})
    engine.start("order", {"who": 420, "card": 3})
    preview = erased(" who = 42 ", dry_run=True)
    assert (Execution.objects.count(), AuditEntry.objects.filter(action__startswith="erase").count()) == (6, 0)
    receipt = erased()
    assert (ids(preview.erased), preview.stopped) == (ids(receipt.erased), receipt.stopped)
    assert (len(receipt.erased), receipt.stopped, preview.rows["operations"]) == (4, 2, receipt.rows["operations"])


def test_what_is_past_retention_but_not_yet_purged_goes_too(engine):
    engine.complete("order", {"who": MARKER, "card": 1})
    clock.advance(2 * 86400)
    erased(f"who={MARKER}")
    assert tables_holding(MARKER) == set()


def test_a_hold_keeps_an_execution_running_with_its_children(engine):
    held = engine.start("order", {"who": 42, "card": 1, "then": "ship slowly"})
    parent = engine.start("order", {"who": 42, "card": 2, "then": "ship slowly"})
    (held_child,) = parent.children
    for run in (held, held_child):
        actions.set_hold(ADMIN, run.id, True)
    receipt = erased()
    assert ids(receipt.erased) == {parent.id}
    assert ids(receipt.kept_by_hold) == {held.id, held.children[0].id, held_child.id}
    assert engine.run(held.id).status == "SUCCEEDED"


def test_the_receipt_lists_other_executions_copies_and_they_do_not_hang(engine):
    @engine.function
    def batch(event, context):
        return context.invoke("order", event)

    @engine.function
    def audit(event, context):
        return context.step(lambda: charge(event))

    event = {"who": 42, "card": 1, "then": "ask"}
    parent, sharer, reader = (engine.start(name, event) for name in ("batch", "batch", "audit"))
    charge(elsewhere := {"who": 42, "card": 2})
    engine.start("order", elsewhere)
    receipt = erased()
    assert ids(receipt.kept_copies) == {parent.id, sharer.id, reader.id}
    assert receipt.kept_keys == [IdempotencyKey.objects.get(execution=None).id]
    engine.advance(5)
    assert (parent.status, sharer.status) == ("FAILED", "FAILED")


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("key_taken", ["before", "after"])
def test_a_step_that_is_still_running_cannot_store_a_result(engine, key_taken, atomic):
    working, gone = threading.Event(), threading.Event()

    def pause():
        working.set()
        assert gone.wait(60)

    # On SQLite an atomic call holds the one write lock, and the erase simply comes after it.
    overlaps = key_taken == "before" and not (atomic and connection.vendor == "sqlite")

    @idempotent(key="who", atomic=atomic, scope="look_up")
    def look_up(event):
        return [overlaps and pause(), event]

    @engine.function(search=["who"])
    def slow(event, context):
        context.step(lambda: [key_taken == "after" and pause(), look_up(event), pause()])

    Run.start("slow", {"who": MARKER})
    invocation = in_thread(engine.invoke, engine.claim())
    assert working.wait(60)
    erased(f"who={MARKER}")
    gone.set()
    invocation.result(60)
    assert tables_holding(MARKER) == set()


def test_a_request_past_the_limit_says_that_there_is_more(engine, monkeypatch):
    for card in range(2):
        engine.complete("order", {"who": 42, "card": card})
    monkeypatch.setattr(erase, "MOST_EXECUTIONS", 3)
    assert [(len(receipt.erased), receipt.more) for receipt in (erased(), erased())] == [(3, True), (1, False)]


@pytest.mark.parametrize(
    ("search", "message"),
    [
        *((text, "as in customer.id=42") for text in ("", "who", "who=", "=42", "who= ")),
        ("Who=Ab", "No function has the search field 'Who'. There are: who."),
        ("who=ab", "some executions have who=Ab"),
        ('who="Ab"', "some executions have who=Ab"),
        ("who=" + "x" * 256, "stored cut"),
        ("who=\x00", "NUL"),
    ],
)
def test_a_mistyped_request_is_refused_rather_than_given_an_empty_receipt(engine, search, message):
    engine.start("order", {"who": "Ab", "card": 1})
    with pytest.raises(Invalid, match=message):
        erased(search)


def test_it_takes_an_admin_of_everything():
    for number, (role, grant) in enumerate([("operator", {}), ("admin", {"functions": ["order"]})]):
        assert Api(role, f"key-{number}", **grant).post("/erase", {"search": "who=42"}).status_code == 403
