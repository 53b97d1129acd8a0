"""When an execution is gone, whether or not it has been purged."""

import threading

import pytest

from executions.database import clock
from executions.engine import after_end
from executions.errors import Conflict
from executions.models import Execution, IdempotencyKey
from executions.retention import purge
from executions.services import actions, retention
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.engine import NO_RETRY
from tests.support.lambda_api import lambda_client, refusal
from tests.support.runs import ADMIN, Run
from tests.support.scan import tables_holding
from tests.support.threads import in_thread

DAY = 86400


@pytest.fixture(autouse=True)
def functions(engine):
    @engine.function(retention_days=2, execution_timeout=300 * DAY)
    def job(event, context):
        if "child" in event:
            context.invoke(event.get("of", "job"), event["child"])
        if "wait" in event:
            context.wait(event["wait"])
        return context.step(lambda: 1 / event.get("parts", 1), config=NO_RETRY)

    @engine.function(retention_days=1, idempotency_key="id")
    def brief(event, context):
        return context.invoke("job", event["child"]) if "child" in event else None


def stored_after(days):
    clock.advance(days * DAY + 60)
    while purge.work():
        pass
    return set(Execution.objects.values_list("id", flat=True))


def test_past_retention_no_door_reads_lists_or_retries_it_and_its_name_is_free(engine):
    run = engine.complete("job", {"wait": 10 * DAY, "parts": 0}, name="nightly")
    api, pages, aws, arn = Api(), signed_in(), lambda_client(), run.row.arn
    clock.advance(2 * DAY - 600)
    assert api.get(f"/executions/{run.id}").status_code == 200
    clock.advance(601)

    for part in ("", "/operations", "/history", "/logs", "/export"):
        assert api.get(f"/executions/{run.id}{part}").status_code == 404
    assert api.post(f"/executions/{run.id}/retry").status_code == 404
    assert api.all("/executions") == []
    for path in (f"/executions/{run.id}/", f"/executions/{run.id}/history/", f"/exports/{run.id}/"):
        assert pages.get(path).status_code == 404
    assert b"nightly" not in pages.get("/executions/").content
    for call in (aws.get_durable_execution, aws.get_durable_execution_history):
        assert refusal(call, DurableExecutionArn=arn)[0] == "ResourceNotFoundException"
    assert aws.list_durable_executions_by_function(FunctionName="job")["DurableExecutions"] == []
    assert Execution.objects.filter(id=run.id).exists()
    assert engine.complete("job", {"other": "input"}, name="nightly").result == 1


def test_running_paused_retried_and_held_executions_stay(engine):
    running, paused = (engine.start("job", {"wait": 200 * DAY}) for _ in range(2))
    retried, held, plain = (engine.start("job", {"parts": 0}) for _ in range(3))
    actions.pause(ADMIN, paused.id)
    actions.set_hold(ADMIN, held.id, True)
    clock.advance(2 * DAY - 600)
    actions.retry(ADMIN, retried.id)
    assert stored_after(50) == {running.id, paused.id, retried.id, held.id}
    actions.retry(ADMIN, held.id)
    engine.settle()
    assert held.id in stored_after(50)
    actions.set_hold(ADMIN, held.id, False)
    assert stored_after(0) == {running.id, paused.id}
    assert tables_holding(plain.id) == {"auditentry"}


def test_descendants_stay_while_their_parent_can_run_or_be_retried(engine):
    parent = engine.start("job", {"of": "brief", "child": {"id": 1, "child": {}}, "wait": 30 * DAY, "parts": 0})
    family = stored_after(29)
    assert len(family) == 3
    engine.advance(DAY)
    assert (parent.status, stored_after(1)) == ("FAILED", family)
    actions.retry(ADMIN, parent.id)
    assert stored_after(10) == family
    engine.settle()
    assert stored_after(2) == set()


def test_a_child_with_a_longer_retention_outlives_its_parent(engine):
    (child,) = engine.complete("brief", {"id": 1, "child": {}}).children
    assert stored_after(1) == {child.id}
    assert stored_after(1) == set()


def test_a_hold_keeps_descendants_from_expiry_and_deletion(engine):
    parent = engine.complete("job", {"child": {"child": {}}})
    actions.set_hold(ADMIN, parent.id, True)
    assert len(stored_after(10)) == 3
    with pytest.raises(Conflict, match="hold"):
        actions.delete(ADMIN, parent.children[0].children[0].id)
    actions.set_hold(ADMIN, parent.id, False)
    assert stored_after(0) == set()


def test_children_expire_even_if_their_parent_is_purged_before_after_end_has_run(engine, monkeypatch):
    parent = engine.start("job", {"child": {"child": {}}, "wait": DAY})
    monkeypatch.setattr(after_end, "on_commit", lambda execution: None)
    actions.stop(ADMIN, parent.id)
    assert stored_after(2) == set()


def test_stopping_and_deleting_during_a_slow_step_that_then_logs_leaves_no_row(engine):
    working, deleted = threading.Event(), threading.Event()

    @engine.function
    def slow(event, context):
        def work(step):
            working.set()
            assert deleted.wait(60)
            step.logger.info("MARKER")
            return "MARKER"

        context.step(work)
        context.logger.info("MARKER")
        return context.invoke("job", {"from": "MARKER"})

    run = Run.start("slow", "MARKER")
    invocation = in_thread(engine.invoke, engine.claim())
    assert working.wait(60)
    actions.stop(ADMIN, run.id)
    actions.delete(ADMIN, run.id)
    deleted.set()
    invocation.result(60)
    assert tables_holding("MARKER") == set()
    assert tables_holding(run.id) == {"auditentry"}


def test_a_changed_retention_applies_to_new_executions_until_an_admin_applies_it(engine):
    old, running = engine.complete("job"), engine.start("job", {"wait": 3 * DAY})
    actions.configure_function(ADMIN, "job", {"retention_days": 30})
    new = engine.start("job")
    assert [run.row.retention_days for run in (old, running, new)] == [2, 2, 30]
    assert retention.apply_change(ADMIN, "job").executions == 2
    engine.advance(3 * DAY + 60)
    assert stored_after(26) == {old.id, running.id, new.id}
    assert stored_after(1) == {running.id}
    assert stored_after(3) == set()


def test_a_longer_retention_keeps_keys_and_children_but_brings_nothing_back(engine):
    gone = engine.complete("brief", {"id": "gone"})
    clock.advance(DAY + 60)
    kept = engine.complete("brief", {"id": "kept", "child": {}})
    actions.configure_function(ADMIN, "brief", {"retention_days": 30})
    retention.apply_change(ADMIN, "brief")
    assert gone.id not in stored_after(0)
    assert stored_after(29) == {kept.id, kept.children[0].id}
    assert IdempotencyKey.objects.get().key == "kept"


def test_a_shorter_retention_is_previewed_and_spares_holds(engine):
    old, held = engine.complete("job", {"text": "x" * 5000}), engine.complete("job")
    actions.set_hold(ADMIN, held.id, True)
    clock.advance(DAY + 60)
    recent = engine.complete("job")
    actions.configure_function(ADMIN, "job", {"retention_days": 1})
    api, path = Api(), "/functions/job/apply-retention"
    preview = api.post(path, {"dry_run": True}).data
    assert (preview["executions"], preview["shortened"], preview["expiring"]) == (3, 3, 1)
    assert 5000 < preview["expiring_bytes"] < 6000
    assert api.post(path, {"retention_days": 7}).status_code == 409
    assert Api("operator").post(path).status_code == 403
    assert api.post("/functions/nope/apply-retention").status_code == 404
    assert old.id in stored_after(0)
    assert api.post(path, {"retention_days": 1}).data["executions"] == 3
    assert stored_after(0) == {held.id, recent.id}


def test_a_retention_applied_during_an_invocation_counts_when_it_ends(engine):
    def lengthen():
        actions.configure_function(ADMIN, "changing", {"retention_days": 60})
        retention.apply_change(ADMIN, "changing")

    @engine.function
    def changing(event, context):
        context.step(lengthen)

    run = engine.complete("changing")
    assert stored_after(59) == {run.id}
