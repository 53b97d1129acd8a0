import pytest

from tests.support.api import Api


@pytest.mark.parametrize("text", ['"yes"', "null", "0", '{"amount":9223372036854775807.10}'])
def test_the_handler_gets_the_results_json_text(api, engine, text):
    run = engine.start("ask")
    (waiting,) = api.all("/callbacks", execution=run.id)
    reply = api.post(f"/callbacks/{waiting['id']}/succeed", f'{{"result": {text}}}'.encode())
    assert (reply.status_code, reply.data["status"], reply.data["decided_by"]) == (200, "SUCCEEDED", "key:admin")
    engine.settle()
    assert run.result == text
    assert api.all("/callbacks") == []
    assert [row["id"] for row in api.all("/callbacks", decided=True)] == [waiting["id"]]


def test_a_failure_reaches_the_handler_and_closes_the_callback(api, engine):
    path = f"/callbacks/{(run := engine.start('ask')).callbacks[0]}"
    assert api.post(f"{path}/fail", {"error": {"type": "Denied", "message": "no budget"}}).status_code == 200
    for action in ("succeed", "fail", "heartbeat"):
        late = api.post(f"{path}/{action}")
        assert (late.status_code, late.data["detail"]) == (409, "key:admin already rejected this callback.")
    engine.settle()
    assert (run.status, run.error["ErrorMessage"]) == ("FAILED", "no budget")


def test_heartbeats_keep_it_open(api, engine):
    path = f"/callbacks/{engine.start('ask').callbacks[0]}"
    for _ in range(3):
        engine.advance(40)
        assert api.post(f"{path}/heartbeat", {}).data["closes_by"] == "callback"
    engine.advance(61)
    assert api.post(f"{path}/heartbeat").status_code == 409


def test_an_approval_checks_the_group_and_the_schema_and_stamps_the_key(api, engine):
    run = engine.start("approve", {"order": 5})
    path, finance = f"/callbacks/{run.callbacks[0]}", Api("approver", "treasury", groups=["finance"])
    shown = finance.get(path).data
    assert (shown["input"], shown["approval"]["title"]) == ({"order": 5}, "Refund?")
    assert api.post(f"{path}/succeed", {"result": {"limit": 1}}).status_code == 403
    assert "limit" in finance.post(f"{path}/succeed", {"result": {"limit": "high"}}).data["detail"]
    assert finance.post(f"{path}/succeed", {"result": {"limit": 9}, "comment": "fine"}).status_code == 200
    engine.settle()
    assert run.result == [True, "key:treasury", "fine", {"limit": 9}]


def test_the_most_urgent_come_first_across_pages(api, engine):
    late, soon = engine.start("approve"), [engine.start("ask") for _ in range(3)]
    assert [row["id"] for row in api.all("/callbacks", limit=1)] == [run.callbacks[0] for run in (*soon, late)]


@pytest.mark.parametrize("unknown", ["abc", "a%2Fb+c==", "%C3%A9"])
def test_an_unknown_id_is_not_found(api, unknown):
    assert api.post(f"/callbacks/{unknown}/succeed").data["code"] == "NotFound"
