import json

import pytest
from django.db import transaction

import durable_admin
from executions.errors import InvalidPayload, NameTaken
from executions.models import AuditEntry, Event, Execution
from tests.support.api import Api
from tests.support.runs import Run


def test_start_then_read_the_result(api, engine):
    started = api.post("/functions/echo/executions", {"name": "first", "input": {"customer": 42}})
    assert (started.status_code, started.data["status"], started.data["result"]) == (201, "RUNNING", None)
    engine.settle()
    got = api.get(f"/executions/{started.data['id']}").data
    assert got["arn"].endswith(f":function:echo:$LATEST/durable-execution/first/{got['id']}")
    assert (got["name"], got["function"], got["version"], got["status"]) == ("first", "echo", "$LATEST", "SUCCEEDED")
    assert (got["input"], got["result"], got["error"]) == ({"customer": 42}, {"customer": 42}, None)
    assert got["search"] == {"customer": ["42"]}


@pytest.mark.parametrize(
    ("body", "event"),
    [(None, {}), ({}, {}), (b" \r\n", {}), ({"input": None}, None), ({"input": 0}, 0), ({"input": ""}, "")],
)
def test_input_is_any_value_and_may_be_left_out(api, body, event):
    reply = api.post("/functions/echo/executions", body)
    assert (reply.status_code, reply.data["input"]) == (201, event)


def test_input_is_stored_as_it_was_sent(api):
    text = r'{"n":9223372036854775807123, "price":0.10000000000000000001,"e":1e0,"nul":"\u0000","é":[ ]}'
    reply = api.post("/functions/echo/executions", f'\ufeff{{\r\n "input" : {text}\r\n}}\r\n'.encode())
    assert Event.objects.get(number=1).payload == text
    assert b'"n": 9223372036854775807123, "price": 0.10000000000000000001' in reply.content


def test_a_duplicate_gets_the_first_and_other_input_is_a_conflict(api):
    first = api.post("/functions/echo/executions", {"name": "once", "input": {"a": 1, "b": 2}})
    again = api.post("/functions/echo/executions", {"name": "once", "input": {"b": 2, "a": 1}})
    other = api.post("/functions/echo/executions", {"name": "once", "input": {"a": 3}})
    assert (again.status_code, again.data["id"]) == (200, first.data["id"])
    assert (other.status_code, other.data["code"]) == (409, "NameTaken")


def test_a_duplicate_whose_result_is_gone_is_not_an_error(api, engine):
    engine.function(lambda event, context: 1, name="keyed", idempotency_key="id", idempotency_expires_after=30 * 86400)
    first = engine.start("keyed", {"id": 1})
    engine.advance(15 * 86400)
    reply = api.post("/functions/keyed/executions", {"input": {"id": 1}}, wait=5)
    assert (reply.status_code, reply.data["id"], reply.data["gone"]) == (200, str(first.id), True)
    assert api.get(f"/executions/{first.id}").status_code == 404


def test_a_failure_has_its_error_and_a_sentence(api, engine):
    got = api.get(f"/executions/{engine.start('pay').id}").data
    assert (got["status"], got["step"], got["error_type"]) == ("FAILED", "charge", "ConnectionError")
    assert got["error"]["message"] == "secret decline"
    assert "charge" in got["explanation"]


def test_a_wait_that_runs_out_gives_the_execution_as_it_is(api, engine):
    assert api.get(f"/executions/{engine.start('sleep').id}", wait=0.05).data["status"] == "RUNNING"


def test_the_list_filters(api, engine):
    failed, asleep, done = engine.start("pay"), engine.start("sleep"), engine.start("echo", {"customer": 7}, name="x1")

    def ids(**filters):
        return [item["id"] for item in api.all("/executions", **filters)]

    assert ids() == [str(done.id), str(asleep.id), str(failed.id)]
    assert ids(status="failed") == ids(function="pay") == ids(q="secret decline") == [str(failed.id)]
    assert ids(status=["FAILED", "RUNNING"]) == [str(asleep.id), str(failed.id)]
    assert ids(q="customer=7") == ids(q="x1") == [str(done.id)]
    assert ids(waiting_for="timer") == [str(asleep.id)]


def test_paging_neither_skips_nor_repeats_while_rows_come_and_go(api, engine):
    before = [str(engine.start("echo").id) for _ in range(9)]
    seen, cursor = [], ""
    while cursor is not None:
        page = api.get("/executions", limit=2, cursor=cursor).data
        seen, cursor = seen + [item["id"] for item in page["items"]], page["next"]
        engine.start("echo")
        assert api.delete(f"/executions/{seen[-1]}").status_code == 204
    assert seen == before[::-1]


def test_operations_history_and_logs(api, engine):
    path = f"/executions/{(run := engine.start('pay')).id}"
    reserve, charge = api.all(f"{path}/operations", limit=1)
    assert [reserve[part] for part in ("name", "type", "status", "parent")] == ["reserve", "STEP", "SUCCEEDED", None]
    assert reserve["result"] == {"shelf": 7}
    assert api.all(f"{path}/operations", status="FAILED") == [charge]
    (attempt,) = api.get(f"{path}/operations/{charge['id']}").data["attempts"]
    assert (attempt["outcome"], attempt["error"]["type"]) == ("FAILED", "ConnectionError")
    history = api.all(f"{path}/history", limit=3)
    assert [event["type"] for event in history] == run.history
    assert api.all(f"{path}/history", limit=3, newest_first=True) == history[::-1]
    assert [line["message"] for line in api.all(f"{path}/logs", operation=charge["id"])] == ["charging the secret card"]


def test_a_page_of_large_results_ends_early(api, engine):
    @engine.function
    def bulky(event, context):
        for _ in range(12):
            context.step(lambda: "x" * 1_000_000)

    path = f"/executions/{engine.start('bulky').id}/operations"
    assert len(api.get(path).data["items"]) == 4
    assert len(api.all(path)) == 12


@pytest.mark.parametrize("stored", ["NaN", '{"a": -Infinity}', "not JSON", '"\ud800\x00"', "[" * 300 + "]" * 300])
def test_replies_are_valid_json_whatever_is_stored(api, engine, stored):
    run = engine.start("pay")
    run.row.events.exclude(payload=None).update(payload=stored)
    error = {"ErrorType": "Odd\x00", "ErrorMessage": "\ud800", "StackTrace": ["\udfff"]}
    run.row.events.exclude(error=None).update(error=error)
    run.row.operations.update(result=stored, name="\ud800", error=error)
    run.row.logs.update(message=stored)
    Execution.objects.update(current_name="\ud800", error_type="\x00\ud800")
    assert len(api.all("/executions", q="secret")) == 1
    for part in ("", "/operations", "/history", "/logs", f"/operations/{run.operations[0].id}"):
        assert api.get(f"/executions/{run.id}{part}").status_code == 200
    assert api.get(f"/executions/{run.id}").data["error"]["message"] == "\ud800"


def test_a_key_without_data_sees_none(shop, engine):
    blind = Api("admin", sees_data=False, groups=["finance"])
    runs = [engine.start(name, {"customer": "secret"}) for name in ("pay", "echo", "approve", "sleep")]
    Api().post(f"/executions/{runs[3].id}/stop", {"reason": "secret reason"})
    paths = ["/executions", "/callbacks", f"/callbacks/{runs[2].callbacks[0]}", "/audit"]
    for run in runs:
        parts = ["", "/operations", "/history", "/audit", *(f"/operations/{each.id}" for each in run.operations)]
        paths += [f"/executions/{run.id}{part}" for part in parts]
    for path in paths:
        reply = blind.get(path)
        assert reply.status_code == 200
        assert not any(word in reply.content for word in (b"secret", b"ConnectionError", b"shelf")), path
    assert blind.get(f"/executions/{runs[0].id}").data["redacted"] is True
    assert blind.get(f"/executions/{runs[0].id}/logs").status_code == 403
    assert not blind.get("/executions", q="secret decline").data.get("items")
    assert not blind.get("/executions", q="customer=secret").data.get("items")


def test_a_key_limited_to_functions_finds_no_others(shop, engine):
    limited = Api("admin", functions=["echo"])
    own, other = engine.start("echo"), engine.start("ask")
    assert [item["id"] for item in limited.all("/executions")] == [str(own.id)]
    assert [entry["function"] for entry in limited.all("/audit")] == ["echo"]
    assert limited.all("/callbacks") == []
    for part in ("", "/operations", "/history", "/logs", "/audit"):
        assert limited.get(f"/executions/{other.id}{part}").status_code == 404
    assert limited.post(f"/executions/{other.id}/stop").status_code == 404
    assert limited.post(f"/callbacks/{other.callbacks[0]}/succeed").status_code == 404
    assert limited.post("/functions/ask/executions").status_code == 403


def test_an_in_process_start_joins_the_callers_transaction(shop, engine):
    with transaction.atomic():
        durable_admin.start("pay", {"order": 1}, name="rolled-back")
        transaction.set_rollback(True)
    assert (Execution.objects.count(), Event.objects.count(), AuditEntry.objects.count()) == (0, 0, 0)

    with transaction.atomic():
        kept = durable_admin.start("echo", {"order": 2}, name="kept")
        # A refusal leaves the caller's transaction usable.
        with pytest.raises(NameTaken):
            durable_admin.start("echo", {"order": 3}, name="kept")
        with pytest.raises(InvalidPayload):
            durable_admin.start("echo", {"order": json})
        assert durable_admin.start("echo", {"order": 2}, name="kept").id == kept.id
    engine.settle()
    assert Run(kept.id).result == {"order": 2}
    assert shop.effects == []
