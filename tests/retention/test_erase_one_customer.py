"""An erase removes one customer, wholly and only."""

import re
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.test.utils import CaptureQueriesContext

from durable_admin import idempotent
from executions.database import clock
from executions.engine import control
from executions.engine.starting import start
from executions.models import AuditEntry, Execution, IdempotencyKey, SearchField
from executions.models.job import Job
from executions.models.purge import SearchTrace
from executions.queries import matching
from executions.retention import purge
from executions.scheduler import statistics
from executions.services import actions, bulk, retention
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.dialogs import submit
from tests.support.jobs import run_jobs
from tests.support.runs import ADMIN
from tests.support.scan import tables_holding

DAY = 86400


@idempotent(key="who", expires_after=30 * DAY)
def look_up(event):
    return f"file of {event['who']}"


@pytest.fixture(autouse=True)
def functions(engine):
    @engine.function(search=["who"], retention_days=1)
    def order(event, context):
        if event.get("look up"):
            context.step(lambda: look_up(event))
        for function, payload in event.get("invoke", []):
            context.invoke(function, payload)

    engine.function(lambda event, context: None, name="ship")


def erase(value, *, dry_run=False):
    return retention.erase(ADMIN, f"who={value}", dry_run=dry_run)


def names(listed):
    return {row.name for row in listed}


def found(value):
    return names(matching.search(Execution.objects.all(), f"who={value}", sees_data=True))


def upgrade():
    """Take away what the first release did not write, and run the migration that adds it."""
    SearchField.objects.update(folded_digest=None)
    SearchTrace.objects.all().delete()
    (migration,) = (each for (_, name), each in MigrationLoader(None).disk_migrations.items() if "for_erase" in name)
    for operation in migration.operations:
        operation.code(apps, SimpleNamespace(connection=connection))


@pytest.mark.parametrize("upgraded", [False, True])
def test_addresses_match_in_any_case_and_other_values_are_near_matches(engine, upgraded):
    addresses = {"a": "Éva@Example.com", "b": " éva@example.com\t", "c": "\ufeffE\u0301VA@EXAMPLE.COM"}
    for name, who in (addresses | {"upper": "ÄB-1", "mixed": "Äb-1", "lower": "äb-1", "odd": "A\x00"}).items():
        engine.complete("order", {"who": who}, name=name)
    if upgraded:
        upgrade()
    assert found("éva@example.com") == found(' "ÉVA@example.com" ') == set(addresses)
    assert (found("Äb-1"), found("A\x00")) == ({"mixed"}, {"odd"})
    assert matching.near_matches(Execution.objects.all(), "who=Äb-1", sees_data=True) == ["who=ÄB-1", "who=äb-1"]
    assert matching.near_matches(Execution.objects.filter(name="lower"), "who=Äb-1", sees_data=True) == ["who=äb-1"]
    assert matching.near_matches(Execution.objects.all(), "who=Äb-1", sees_data=False) == []

    assert names(erase("äB-1", dry_run=True).near_matches) == {"upper", "mixed", "lower"}
    receipt = erase("äb-1")
    assert names(receipt.erased) == {"lower"}
    assert [(row.name, row.values) for row in receipt.near_matches] == [("upper", ["ÄB-1"]), ("mixed", ["Äb-1"])]
    receipt = erase("éva@example.com")
    assert (names(receipt.erased), receipt.near_matches) == (set(addresses), [])


def test_values_are_found_through_indexes(engine):
    engine.complete("order", {"who": "Name@Example.com"})
    with CaptureQueriesContext(connection) as queries:
        erase("name@example.com", dry_run=True)
    postgres = connection.vendor == "postgresql"
    statements = [query["sql"] for query in queries if re.search(r'FROM "executions_search', query["sql"])]
    assert len(statements) > 5
    with connection.cursor() as cursor:
        cursor.execute("SET enable_seqscan = off" if postgres else "SELECT 1")
        for statement in statements:
            cursor.execute(f"EXPLAIN {'' if postgres else 'QUERY PLAN '}{statement}")
            assert not re.search(r"(SCAN|Seq Scan on) (executions_search|U0)", str(cursor.fetchall())), statement
        cursor.execute("RESET enable_seqscan" if postgres else "SELECT 1")


def test_a_child_about_someone_else_is_kept_and_listed_with_its_own_children(engine):
    referred = {"who": "bob", "invoke": [["ship", {}]]}
    parent = engine.complete("order", {"who": "ann-5f3a", "invoke": [["order", referred], ["ship", {}]]})
    bobs, anns = sorted(parent.children, key=lambda run: run.id)
    kept = {bobs.id, bobs.children[0].id}
    for receipt in (erase("ann-5f3a", dry_run=True), erase("ann-5f3a")):
        assert {row.id for row in receipt.erased} == {parent.id, anns.id}
        assert {row.id for row in receipt.kept_for_others} == kept
        assert receipt.kept_for_others[0].values == ["ann-5f3a", "bob"]
    assert tables_holding("ann-5f3a") == set()
    assert {row.id for row in erase("bob").erased} == kept


def test_a_batch_for_several_customers_takes_only_this_ones_children_along(engine):
    children = [["order", {"who": "ann"}], ["order", {"who": "bob"}], ["ship", {"who": "bob"}]]
    batch = engine.complete("order", {"who": ["ann", "bob"], "invoke": children})
    anns, *bobs = sorted(run.id for run in batch.children)
    receipt = erase("ann")
    assert ([row.id for row in receipt.erased], receipt.shared) == ([batch.id, anns], 2)
    assert [row.id for row in receipt.kept_for_others] == bobs


def test_erasing_in_two_rounds_leaves_no_reason_of_a_bulk_job(engine):
    held, _ = (engine.complete("order", {"who": "ann-5f3a"}) for _ in range(2))
    Execution.objects.update(status="FAILED")
    bulk.submit(ADMIN, "mark_handled", Execution.objects.all(), "Mrs Marker called")
    engine.complete("order", {"who": "bob"})
    Execution.objects.update(status="FAILED")
    shared = bulk.submit(ADMIN, "mark_handled", Execution.objects.all(), "Outage, seen by ANN-5f3a")
    run_jobs(engine, 1)
    actions.set_hold(ADMIN, held.id, True)
    erase("ann-5f3a")
    actions.set_hold(ADMIN, held.id, False)
    erase("ann-5f3a")
    assert tables_holding("Marker") == tables_holding("5f3a") == set()
    assert Job.objects.get(id=shared.id).reason == "Outage, seen by [erased]"


@pytest.mark.parametrize("fate", ["deleted", "purged"])
def test_what_a_deleted_or_purged_execution_left_is_listed_and_erased(engine, fate):
    runs = [engine.complete("order", {"who": who, "look up": True}) for who in ("ann-5f3a", "ANN-5F3A", "bob")]
    for run in runs if fate == "deleted" else ():
        actions.delete(ADMIN, run.id, f"Asked by {run is runs[0] and 'Mrs Marker'}")
    clock.advance(2 * DAY)
    purge.work()
    assert not Execution.objects.exists()
    for receipt in (erase("ann-5f3a", dry_run=True), erase("ann-5f3a")):
        assert (receipt.removed_earlier, [key.key for key in receipt.erased_keys]) == (1, ["ann-5f3a"])
        assert [key.key for key in receipt.kept_key_details] == ["ANN-5F3A"]
    assert tables_holding("ann-5f3a") == tables_holding("Marker") == set()
    assert (look_up({"who": "ann-5f3a"}), look_up({"who": "bob"})) == (None, "file of bob")
    clock.advance(30 * DAY)
    purge.work()
    assert SearchTrace.objects.count() == (2 if fate == "deleted" else 0)  # a trace stays only beside a reason


def test_keys_whose_origin_is_unknown_are_listed_if_they_name_the_value(engine):
    for who in ("the ann", "bob"):
        actions.delete(ADMIN, engine.complete("order", {"who": who, "look up": True}).id)
    upgrade()
    look_up({"who": "ann"})
    assert [key.key for key in erase("ann").kept_key_details] == ["the ann", "ann"]
    assert not IdempotencyKey.objects.filter(erased=True).exists()


def test_the_value_leaves_the_names_on_the_functions_map(engine):
    engine.function(lambda event, context: context.step(lambda: 1, name=f"greet {event}"), name="greet", search=["@"])
    engine.complete("greet", "annmarker")
    statistics.tally()
    assert "outlinetally" in tables_holding("annmarker")
    retention.erase(ADMIN, "@=annmarker", dry_run=False)
    assert tables_holding("annmarker") == set()


def test_the_receipt_promises_nothing_about_redelivery_without_an_idempotency_key(engine):
    engine.function(
        lambda event, context: context.invoke("ship", {}), name="pay", search=["who"], idempotency_key="who"
    )
    engine.complete("pay", {"who": "ann"})
    engine.complete("order", {"who": "bob"})
    client = signed_in()
    keyed, bare = (client.post("/retention/erase/", {"search": f"who={who}"}).text for who in ("ann", "bob"))
    assert ("starts nothing" in keyed, "can bring the data back" in keyed) == (True, False)
    assert ("starts nothing" in bare, "can bring the data back" in bare) == (False, True)


def test_an_erase_is_refused_with_a_fresh_preview_if_other_executions_would_go(engine):
    engine.complete("order", {"who": "ann"})
    client, api = signed_in(), Api()
    preview = client.post("/retention/erase/", {"search": "who=ann"})
    token = api.post("/erase", {"search": "who=ann", "dry_run": True}).data["preview"]
    engine.complete("order", {"who": "ann"}, name="latecomer")
    assert api.post("/erase", {"search": "who=ann", "preview": token}).status_code == 409
    fresh = submit(client, preview)
    assert (fresh.status_code, "latecomer" in fresh.text, Execution.objects.count()) == (409, True, 2)
    assert "Erased 2 executions" in submit(client, fresh).text


def test_a_refused_preview_replaces_the_earlier_one(engine):
    engine.complete("order", {"who": "ann"})
    reply = signed_in().post("/retention/erase/", {"search": "whom=bob"}, headers={"HX-Request": "true"})
    assert (reply.status_code, reply.get("HX-Reswap"), 'id="erase"' in reply.text) == (200, None, True)
    assert ("No function has the search field" in reply.text, 'name="confirmed"' in reply.text) == (True, False)


@pytest.mark.parametrize("removal", ["erase", "purge"])
@pytest.mark.slow
def test_the_work_grows_in_step_with_the_length_of_a_chain(engine, removal):
    def statements_for(length):
        chain = [start.start("order", '{"who": "ann"}').execution]
        while len(chain) < length:
            chain.append(start.start("ship", parent=chain[-1]).execution)
        Execution.objects.exclude(id=chain[-1].id).update(has_children=True)
        if removal == "purge":
            control.stop(chain[0].id, children=True)
            clock.advance(30 * DAY)
        with CaptureQueriesContext(connection) as queries:
            if removal == "erase":
                assert len(erase("ann", dry_run=True).erased) == len(erase("ann").erased) == length
            while purge.work():
                pass
        assert not Execution.objects.exists()
        return len(queries)

    assert statements_for(120) < 3.3 * statements_for(40)
    assert AuditEntry.objects.filter(action="erase").count() == (160 if removal == "erase" else 0)
