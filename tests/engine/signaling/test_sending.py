"""Finding who gets a signal, through the admin API."""

import json
import threading

import pytest
from django.db import connection, transaction

from executions import limits
from executions.models import AuditEntry, Execution
from executions.models.signal import Signal
from executions.retention import export
from executions.services import retention, signals
from tests.support.api import Api
from tests.support.runs import ADMIN, Run

TO_FUNCTION = "/functions/collector/signals"


@pytest.fixture
def api(collector):
    return Api("operator")


def customer(engine, id, **options):
    return engine.start("collector", {"customer": {"id": id}}, **options)


def reached(reply):
    assert reply.status_code == 200, reply.data
    return [(row["id"], row["repeated"]) for row in reply.data["executions"]]


def test_by_id_the_data_stays_exact_and_the_sender_is_audited(engine, api):
    run = customer(engine, 1)
    reply = api.post(f"/executions/{run.id}/signals", b'{"signal": "item", "data": 19.900, "reason": "Why not"}')
    api.post(f"/executions/{run.id}/signals", {"signal": "other", "id": 5})

    assert reached(reply) == [(str(run.id), False)]
    listed = api.get(f"/executions/{run.id}/signals")
    assert b"19.900" in listed.content
    assert [(row["signal"], row["state"], row["id"]) for row in listed.data["items"]] == [
        ("item", "taken", None),
        ("other", "waiting", "5"),
    ]
    entry = AuditEntry.objects.filter(action="signal").earliest("id")
    assert (entry.actor, entry.reason, entry.details) == ("key:operator", "Why not", {"signal": "item"})


def test_six_megabytes_pass_through_the_api_and_more_are_refused(engine, api):
    address = f"/executions/{customer(engine, 1).id}/signals"
    replies = [api.post(address, {"signal": "big", "data": "x" * (limits.SIGNAL_BYTES - n)}) for n in (2, 1)]

    assert [reply.status_code for reply in replies] == [200, 413]


@pytest.mark.parametrize("where", ["customer.id=42", " customer.id = 42 ", 'customer.id="42"', "Customer.ID=42"])
def test_by_search_value_it_reaches_every_live_execution(engine, api, send, where):
    ended, first, second, _ = (customer(engine, id) for id in (42, 42, "42", 43))
    send(ended, "end")

    reply = api.post(TO_FUNCTION, {"signal": "item", "where": where})

    assert reached(reply) == [(str(first.id), False), (str(second.id), False)]


def test_a_redelivered_cancel_spares_a_later_execution(engine, api):
    old, body = customer(engine, 42), {"signal": "cancelled", "where": "customer.id=42", "id": "evt_1"}
    api.post(TO_FUNCTION, body)
    new = customer(engine, 42)

    assert reached(api.post(TO_FUNCTION, body)) == [(str(old.id), True)]
    assert (old.status, new.status) == ("STOPPED", "RUNNING")


def test_an_id_that_one_execution_has_had_still_reaches_the_others_of_its_time(engine, api, send):
    first, second = customer(engine, 42), customer(engine, 42)
    send(first, "item", id="evt")

    reply = api.post(TO_FUNCTION, {"signal": "item", "where": "customer.id=42", "id": "evt"})

    assert reached(reply) == [(str(first.id), True), (str(second.id), False)]


def test_one_full_mailbox_or_too_many_recipients_refuses_the_whole_send(engine, api, send, monkeypatch):
    monkeypatch.setattr(limits, "MAILBOX_SIGNALS", 1)
    customer(engine, 42)
    send(customer(engine, 42), "other")
    body = {"signal": "other", "where": "customer.id=42"}

    assert api.post(TO_FUNCTION, body).status_code == 409
    monkeypatch.setattr(limits, "SIGNAL_RECIPIENTS", 1)
    assert api.post(TO_FUNCTION, body).status_code == 400
    assert Signal.objects.count() == 1


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"where": "customer.id=1"}, 404, "no live execution"),
        ({"where": "client=1"}, 404, "search fields are customer.id"),
        ({"name": "nobody"}, 404, "has no execution"),
        ({"name": "ended"}, 404, "has ended"),
        ({"name": "ended", "start": {}}, 409, "has ended"),
        ({"name": "not a name", "start": {}}, 400, "letters, digits"),
        ({"name": "a\x00"}, 400, "NUL"),
        ({"where": "42"}, 400, "customer.id=42"),
        ({}, 400, "either"),
        ({"name": "ended", "where": "customer.id=1"}, 400, "either"),
        ({"where": "customer.id=1", "start": {}}, 400, "needs a `name`"),
    ],
)
def test_with_nobody_to_take_it_the_sender_is_told_why(engine, api, send, body, status, cause):
    send(customer(engine, 1, name="ended"), "end")
    reply = api.post(TO_FUNCTION, {"signal": "item"} | body)

    assert (reply.status_code, cause in reply.data["detail"]) == (status, True), reply.data
    assert Execution.objects.count() == 1


def test_start_makes_one_execution_however_many_race_for_it(engine, api):
    def sender(number):
        signals.send_to_function(ADMIN, "collector", "item", str(number), name="cart", start=f'{{"by": {number}}}')
        connection.close()

    senders = [threading.Thread(target=sender, args=[number]) for number in range(4)]
    for thread in senders:
        thread.start()
    for thread in senders:
        thread.join()
    reply = api.post(TO_FUNCTION, {"signal": "end", "name": "cart", "start": {"other": "input"}})
    engine.settle()

    assert not reply.data["executions"][0]["started"]
    assert sorted(Run(Execution.objects.get().id).result) == [0, 1, 2, 3]


def test_a_signal_and_its_start_roll_back_with_the_callers_transaction(collector):
    with transaction.atomic():
        assert signals.send_to_function(ADMIN, collector, "item", name="cart", start="{}")[0].started
        transaction.set_rollback(True)

    assert (Execution.objects.count(), Signal.objects.count()) == (0, 0)


def test_a_narrowed_api_key_learns_nothing_beyond_its_grant(engine, collector, send):
    run = customer(engine, 42)
    send(run, "other", "secret", id="secret-id")
    blind, elsewhere = Api("operator", "blind", sees_data=False), Api("operator", "elsewhere", functions=["x"])

    assert b"secret" not in blind.get(f"/executions/{run.id}/signals").content
    assert blind.post(TO_FUNCTION, {"signal": "item", "where": "customer.id=42"}).status_code == 403
    assert elsewhere.post(f"/executions/{run.id}/signals", {"signal": "item"}).status_code == 404
    assert elsewhere.post(TO_FUNCTION, {"signal": "item", "name": run.row.name}).status_code == 403


def test_signals_are_exported_and_erased(engine, collector, send):
    run = customer(engine, 42)
    send(run, "item", "taken")
    send(run, "other", "waiting")

    document = json.loads("".join(export.stream(run.row)))
    assert [row["data"] for row in document["signals"]] == ['"taken"', '"waiting"']
    assert retention.erase(ADMIN, "customer.id=42", dry_run=False).rows["signals"] == 2
    assert not Signal.objects.exists()
