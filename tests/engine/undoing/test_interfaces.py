import pytest
from django.db import connection
from django.urls import reverse

from executions.auth.principal import Principal
from executions.engine.checkpoints import invocation
from executions.engine.checkpoints.invocation import Invocation, Report
from executions.engine.checkpoints.updates import Update
from executions.engine.ending import Outcome
from executions.presenters.explain import explain
from executions.services import actions
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.dialogs import submit
from tests.support.runs import ADMIN, Run


def _url(name, run):
    return reverse(f"durable:{name}", args=[run.id])


@pytest.fixture
def interrupted(engine, shop, trip):
    """Its seat is held, and its worker died in the step after that."""
    run, claimed = Run.start(trip), engine.claim()
    seat = {"id": "a", "type": "STEP", "name": "seat", "path": "/1"}
    updates = [
        Update(**seat, action="START", options={"undo": True}),
        Update(**seat, action="SUCCEED", payload='"seat"'),
        Update("b", "STEP", "START", name="room", path="/2", options={"undo": True}),
    ]
    Invocation(claimed).checkpoint(Report(updates))
    invocation.close(claimed, Outcome("INTERRUPTED"))
    return run


def test_a_dry_run_lists_what_is_undone_and_what_is_unknown(interrupted):
    plan = Api().post(f"/executions/{interrupted.id}/cancel", {"dry_run": True}).json()
    names = {kind: [step["name"] for step in plan[kind]] for kind in ("undone", "running", "unknown")}
    assert names == {"undone": ["seat"], "running": [], "unknown": ["room"]}
    assert not interrupted.row.undoing

    dialog = signed_in("operator").get(_url("execution_cancel", interrupted)).text
    assert "seat" in dialog.partition('id="plan-undone"')[2].partition("</dl>")[0]
    assert "room" in dialog.partition('id="unknown"')[2]


def test_the_api_cancels_and_retries_undos(engine, shop, trip):
    api, run, shop.broken = Api(), engine.start(trip), {"release seat"}
    assert api.post(f"/executions/{run.id}/cancel", {"reason": "No show"}).json()["status"] == "RUNNING"
    engine.settle()
    shown = api.get(f"/executions/{run.id}").json()
    assert (shown["status"], shown["error"]["type"]) == ("STOPPED", "Execution.Cancelled")
    assert api.post(f"/executions/{run.id}/cancel", {}).status_code == 409

    plan = api.post(f"/executions/{run.id}/retry", {"dry_run": True}).json()
    assert [[step["name"] for step in plan[kind]] for kind in ("undos", "undone")] == [["undo seat"], ["seat", "room"]]
    assert plan["repeated"][0]["name"] == "charge"
    shop.broken = set()
    api.post(f"/executions/{run.id}/retry", {"from_operation": "undo seat"})
    engine.settle()
    assert (run.status, shop.released) == ("STOPPED", ["room", "seat"])


def test_a_stale_cancel_dialog_is_refused_when_there_is_more_to_undo(engine, shop, trip):
    operator, run = signed_in("operator"), Run.start(trip)
    stale = operator.get(_url("execution_cancel", run))
    engine.settle()

    fresh = submit(operator, stale)
    assert (fresh.status_code, run.row.undoing) == (409, False)
    assert submit(operator, fresh).status_code == 302
    assert "already being cancelled" in submit(operator, fresh).text


def test_stop_says_that_it_undoes_nothing_and_offers_cancel(engine, trip):
    dialog = signed_in("operator").get(_url("execution_stop", run := engine.start(trip))).text
    assert "Stop undoes nothing" in dialog
    assert _url("execution_cancel", run) in dialog


def test_a_failed_undo_is_among_the_overviews_failures_until_it_is_retried(engine, shop, trip):
    admin, shop.broken = signed_in("admin"), {"release room"}
    shop.cancel(run := engine.start(trip))
    overview = admin.get(reverse("durable:overview")).text
    assert all(text in overview for text in ("undo room", "release room is down", 'value="retry_undos"'))
    assert "Retry undos" in admin.get(_url("execution", run)).text
    assert 'id="not-undone"' in admin.get(_url("execution_retry", run)).text

    shop.broken = set()
    dialog = admin.get(_url("execution_retry", run) + "?only=undos")
    admin.post(_url("execution_retry", run) + "?only=undos", {"seen": dialog.context["seen"]})
    engine.settle()
    assert "Nothing is failing" in admin.get(reverse("durable:overview")).text


def test_an_undo_may_succeed_while_its_execution_is_being_explained(engine, shop, trip):
    shop.broken = {"release room"}
    shop.cancel(run := engine.start(trip))
    row, undo = run.row, run.row.operations.filter(id=run.operation("undo room").id)

    def succeed_once_counted(execute, statement, *arguments):
        if counted:
            counted.clear()
            assert undo.update(status="SUCCEEDED") == 1
        if "COUNT(" in statement:
            counted.append(statement)
        return execute(statement, *arguments)

    counted = []
    with connection.execute_wrapper(succeed_once_counted):
        text = explain(row, ADMIN).text

    assert undo.get().status == "SUCCEEDED"
    assert text == "Cancelled by test-admin. 1 step was undone."


def test_the_explanation_follows_the_undoing_and_hides_data(engine, shop, trip):
    run, shop.broken = engine.start(trip), {"release room"}
    actions.cancel(ADMIN, run.id, "No show")
    assert "Cancelled by test-admin: No show. Undoing its steps, 0 of 2 finished." in explain(run.row, ADMIN).text

    engine.settle()
    assert explain(run.row, ADMIN).text == (
        "Cancelled by test-admin: No show. 1 step was undone. "
        "But `undo room` failed (ConnectionError): release room is down."
    )
    blind = Principal("blind", "viewer", sees_data=False)
    assert explain(run.row, blind).text == "Cancelled by test-admin. 1 step was undone. But `undo room` failed."


def test_the_explanation_names_a_step_that_could_not_be_undone(engine, shop, interrupted):
    actions.cancel(ADMIN, interrupted.id)
    invocation.close(engine.claim(), Outcome("FAILED", error={}))
    assert "`room` may have had its effect, and could not be undone." in explain(interrupted.row, ADMIN).text


def test_the_preview_says_that_a_successor_runs_its_first_step(engine, shop):
    @engine.function
    def monthly(event, context):
        context.continue_as_new(shop.hold(context, "seat"))

    first = Run.start("monthly")
    engine.invoke(engine.claim())
    second = Run(first.row.continued_as)

    assert Api().post(f"/executions/{second.id}/cancel", {"dry_run": True}).json()["runs_first_step"]
    assert 'id="first-step"' in signed_in("operator").get(_url("execution_cancel", second)).text
