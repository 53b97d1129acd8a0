"""What an invocation decided a moment ago may no longer hold by the time it acts."""

import contextlib
import threading
from functools import partial

import pytest
from django.db import connection

from executions.database import sql
from executions.database.connections import EngineConnections
from executions.engine import children
from executions.engine.checkpoints.invocation import Invocation
from executions.services import actions
from executions.worker import invoke
from tests.support.runs import ADMIN
from tests.support.threads import in_thread
from tests.support.waiting import eventually

BLOCKED = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


@pytest.mark.parametrize(("action", "status"), [(actions.stop, "STOPPED"), (actions.pause, "PAUSED")])
def test_a_reply_that_arrives_after_a_stop_or_pause_lets_no_step_begin(engine, monkeypatch, action, status):
    checkpoint, ran = Invocation.checkpoint, []

    def with_a_slow_reply(invocation, report):
        changed = checkpoint(invocation, report)
        if any(update.reports_step for update in report.updates) and not ran:
            action(ADMIN, invocation.execution.id)
        return changed

    @engine.function
    def two_steps(event, context):
        context.step(lambda: None, name="first")
        context.step(lambda: ran.append("second"), name="second")

    monkeypatch.setattr(Invocation, "checkpoint", with_a_slow_reply)
    assert (engine.start("two_steps").status, ran) == (status, [])


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock")
def test_two_invokes_that_share_no_execution_cannot_close_a_cycle_together(engine, monkeypatch):
    def relay(event, context):
        if event["waits"]:
            context.create_callback(name="go").result()
        return context.invoke(event["next"], {"waits": True, "next": event.get("then")})

    for name in "abcd":
        engine.function(relay, name=name, idempotency_key="'same'")
    first = engine.start("a", {"waits": False, "next": "b", "then": "c"})
    third = engine.start("c", {"waits": False, "next": "d", "then": "a"})
    depends_on, checked, both_came = children._depends_on, [], threading.Event()

    def before_either_commits(*executions):
        checked.append(answer := depends_on(*executions))
        both_came.wait(30)
        return answer

    def invoke_as_another_worker(claimed):
        with contextlib.closing(EngineConnections(1)) as database:
            invoke.run(claimed, engine.functions[claimed.function, claimed.version].handler, database, lambda: False)

    monkeypatch.setattr(children, "_depends_on", before_either_commits)
    closing = []
    for run in (first, third):
        actions.succeed_callback(ADMIN, run.children[0].callbacks[0])
        closing.append(in_thread(partial(invoke_as_another_worker, engine.claim())))
    eventually(lambda: len(checked) == 2 or (checked and sql.run(BLOCKED)))
    both_came.set()
    for invocation in closing:
        invocation.result(30)
    engine.settle()
    assert (first.status, third.status) == ("FAILED", "FAILED")
