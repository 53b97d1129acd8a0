import pytest

from tests.support.api import Api
from tests.support.engine import AT_MOST_ONCE


def test_stop_is_audited_with_who_and_why(api, engine):
    path = f"/executions/{engine.start('sleep').id}"
    reply = api.post(f"{path}/stop", {"reason": " wrong order "})
    assert (reply.status_code, reply.data["status"], reply.data["error"]["message"]) == (200, "STOPPED", "wrong order")
    entry = api.all(f"{path}/audit")[0]
    assert (entry["actor"], entry["action"], entry["reason"]) == ("key:admin", "stop", "wrong order")
    assert api.all("/audit", action="stop", actor="key:admin") == [entry]


@pytest.mark.parametrize("action", ["stop", "retry", "pause", "resume", "wake", "mark-handled"])
def test_a_status_that_forbids_the_action_is_a_conflict(api, engine, action):
    path = f"/executions/{engine.start('echo').id}"
    assert api.post(f"{path}/{action}").status_code == 409
    assert [entry["action"] for entry in api.all(f"{path}/audit")] == ["start"]


def test_pause_resume_extend_and_wake(api, engine):
    path = f"/executions/{(run := engine.start('sleep')).id}"
    assert api.post(f"{path}/pause").data["status"] == "PAUSED"
    assert api.post(f"{path}/resume", {"reason": None}).data["status"] == "RUNNING"
    deadline = run.row.deadline
    api.post(f"{path}/extend", {"seconds": 90})
    assert (run.row.deadline - deadline).total_seconds() == 90
    assert api.post(f"{path}/wake", {"operation": "nap"}).status_code == 200
    engine.settle()
    assert run.result == "rested"


def test_a_dry_run_gives_the_plan_and_a_retry_follows_it(api, engine, shop):
    path = f"/executions/{(run := engine.start('pay')).id}/retry"
    plan = api.post(path, {"dry_run": True}).data
    assert ([row["name"] for row in plan["kept"]], [row["name"] for row in plan["again"]]) == (["reserve"], ["charge"])
    assert run.status == "FAILED"
    shop.declining = False
    assert api.post(path, {"revision": plan["revision"] - 1}).status_code == 409
    assert api.post(path, {"revision": plan["revision"]}).data["status"] == "RUNNING"
    engine.settle()
    assert (run.result, shop.effects) == ("paid", ["reserve", "charge", "charge"])


@pytest.mark.parametrize("by", ["id", "name"])
def test_rerun_from_an_operation(api, engine, shop, by):
    run = engine.start("pay")
    api.post(f"/executions/{run.id}/retry", {"from_operation": getattr(run.operation("reserve"), by)})
    engine.settle()
    assert shop.effects == ["reserve", "charge"] * 2


def test_an_interrupted_payment_needs_a_decision_and_only_an_admin_records_its_result(api, engine):
    class StepInterruptedError(Exception):
        pass

    def charge(step):
        raise StepInterruptedError

    engine.function(lambda event, context: context.step(charge, name="charge", config=AT_MOST_ONCE), name="once")
    path = f"/executions/{(run := engine.start('once')).id}/retry"
    assert api.post(path).data["code"] == "NeedsDecision"
    by_hand = {"results": {"charge": {"id": 2**63}}}
    assert Api("operator").post(path, by_hand).status_code == 403
    assert api.post(path, by_hand).status_code == 200
    engine.settle()
    assert run.result == {"id": 2**63}


def test_delete_needs_an_end_and_no_hold(api, engine):
    path = f"/executions/{(run := engine.start('sleep')).id}"
    assert api.delete(path).status_code == 409
    api.post(f"{path}/stop")
    assert api.post(f"{path}/mark-handled").data["handled"] is True
    assert api.post(f"{path}/hold").data["purge_at"] is None
    assert api.delete(path).status_code == 409
    api.post(f"{path}/release-hold")
    reply = api.delete(path, reason="test data")
    assert (reply.status_code, reply.content, api.get(path).status_code) == (204, b"", 404)
    assert api.all("/audit", execution=run.id)[0]["reason"] == "test data"
