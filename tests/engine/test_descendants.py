"""Stop, retry and re-run where an execution has invoked others."""

import threading

import pytest
from django.db import connection

from executions.auth.principal import Principal
from executions.database import sql
from executions.engine import children, store
from executions.engine.retrying.retry import Request
from executions.engine.starting import idempotency_keys
from executions.errors import Forbidden
from executions.models import AuditEntry, Execution
from executions.services import actions
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN, Run
from tests.support.threads import in_thread
from tests.support.waiting import eventually

LIMITED = Principal("ana", "operator", functions=frozenset({"own"}))


@pytest.fixture(autouse=True)
def broken(engine):
    """Each function invokes the next that its input names. The last waits, and then fails while this set is full."""
    broken = {True}

    def relay(event, context):
        if event["next"]:
            return context.invoke(event["next"][0], event | {"next": event["next"][1:]})
        context.wait(100)
        return context.step(lambda: 1 / (not broken), name="work", config=NO_RETRY)

    for name, key in (("own", None), ("secret", None), ("keyed", "'same'"), ("other_keyed", "'same'")):
        engine.function(relay, name=name, **({"idempotency_key": key} if key else {}))
    return broken


def chain(run):
    return [run, *(below for child in run.children for below in chain(child))]


def audited(run):
    entries = AuditEntry.objects.filter(execution_id=run.id).order_by("id")
    return [(entry.action, entry.actor, entry.reason, entry.details) for entry in entries]


def test_a_stop_or_retry_is_audited_on_each_child_that_it_reaches(engine):
    root, *below = chain(engine.start("own", {"next": ["own", "own"]}))
    actions.stop(LIMITED, root.id, " wrong order ", children=True)
    actions.retry(LIMITED, root.id, "it was right")
    through = {"through": str(root.id)}
    expected = [("stop", "ana", "wrong order", through), ("retry", "ana", "it was right", through)]
    assert [audited(run) for run in below] == [expected, expected]
    assert [entry[0] for entry in audited(root)] == ["start", "stop", "retry"]


def test_a_limited_user_stops_only_children_of_their_own_functions(engine):
    runs = chain(engine.start("own", {"next": ["own", "secret", "own"]}))
    stopped, left = actions.stoppable_descendants(LIMITED, runs[0].id)
    assert ([row.id for row in stopped], left) == ([runs[1].id], 1)
    actions.stop(LIMITED, runs[0].id, children=True, kill=True)
    assert [run.status for run in runs] == ["STOPPED", "STOPPED", "RUNNING", "RUNNING"]


def test_a_limited_user_neither_retries_nor_learns_of_another_functions_child(engine):
    runs = chain(engine.complete("own", {"next": ["own", "secret"]}))
    plan = actions.preview_retry(LIMITED, runs[0].id)
    parts = [plan, *plan.descendants()]
    assert ([part.execution.function for part in parts], plan.left_alone) == (["own", "own"], 1)
    with pytest.raises(Forbidden) as refusal:
        actions.retry(LIMITED, runs[0].id)
    re_run = actions.preview_retry(LIMITED, runs[1].id, Request(from_operation=runs[1].operations[0].id))
    assert [(invoke.child, invoke.hidden) for invoke in re_run.invokes] == [(None, True)]
    rows = [row for part in (*parts, re_run) for row in part.continued + part.again]
    assert "secret" not in str([refusal.value, [vars(row) for row in rows], runs[1].row.current_name])
    assert {(run.status, run.row.retries) for run in runs} == {("FAILED", 0)}


@pytest.mark.parametrize(
    ("function", "stop_children", "statuses"),
    [
        ("own", False, ["RUNNING", "RUNNING", "RUNNING", "RUNNING"]),
        ("own", True, ["STOPPED", "STOPPED", "RUNNING", "RUNNING"]),
        ("keyed", True, ["RUNNING", "RUNNING"]),
    ],
)
def test_a_re_run_from_an_invoke_does_what_its_plan_says(engine, function, stop_children, statuses):
    run = engine.start("own", {"next": [function, "own"]})
    actions.stop(ADMIN, run.id)
    request = Request(from_operation=run.operations[0].id, stop_children=stop_children)
    (invoke,) = actions.preview_retry(ADMIN, run.id, request).invokes
    assert (invoke.child.id, invoke.running, invoke.same_child) == (run.children[0].id, True, function == "keyed")
    actions.retry(ADMIN, run.id, request=request)
    engine.settle()
    assert [child.status for child in chain(run)[1:]] == statuses


@pytest.mark.parametrize("through", [[], ["own"], ["own", "other_keyed"]])
def test_an_invoke_that_would_wait_for_its_own_caller_is_refused(engine, through):
    run = engine.start("keyed", {"next": [*through, "keyed"]})
    assert (run.status, "would wait for itself" in run.error["ErrorMessage"]) == ("FAILED", True)
    engine.retry(run)
    assert (run.status, run.row.retries) == ("FAILED", 1)


def test_two_executions_cannot_invoke_each_other_by_their_keys(engine):
    runs = [Run.start("keyed", {"next": ["other_keyed"]}), Run.start("other_keyed", {"next": ["keyed"]})]
    engine.settle()
    assert ["would wait for itself" in run.error["ErrorMessage"] for run in runs] == [True, True]


def test_retrying_a_cycle_that_is_already_recorded_ends_it(engine, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(children, "_depends_on", lambda *_: False)
        run = engine.start("keyed", {"next": ["own", "keyed"]})
    actions.stop(ADMIN, run.id, children=True)
    engine.retry(run)
    assert "would wait for itself" in run.error["ErrorMessage"]


def test_a_child_that_two_callers_share_is_retried_once_and_both_wait_for_it(engine, broken):
    @engine.function
    def both(event, context):
        direct, relayed = ("keyed", {"next": []}), ("own", {"next": ["keyed"]})
        branches = [lambda c: c.invoke(*direct), lambda c: c.invoke(*relayed)]
        result = context.parallel(branches)
        result.throw_if_error()
        return result.get_results()

    run = engine.complete("both")
    broken.clear()
    engine.retry(run)
    assert (run.result, Execution.objects.get(function="keyed").retries) == ([1, 1], 1)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock")
def test_a_duplicate_invoke_locks_its_child_before_the_key_as_the_childs_end_does(engine):
    child, caller = engine.start("keyed", {"next": []}), Run.start("own", {"next": ["keyed"]})
    claimed, locked = engine.claim(), threading.Event()
    invoking = in_thread(lambda: locked.wait(30) and engine.invoke(claimed))
    with sql.atomic():
        store.execution(child.id, lock=True)
        locked.set()
        eventually(lambda: sql.run("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"))
        child.row.keys.select_for_update(nowait=True).get()
        idempotency_keys.follow_locked([child.id])
    invoking.result(30)
    assert caller.operations[0].child_id == child.id
