"""Hypothesis drives the engine through random interleavings of handler, scheduler and operator, against a model."""

import itertools
import json
import os

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from executions.database import clock
from executions.engine import due, leases
from executions.engine.checkpoints import head_start, invocation
from executions.engine.checkpoints.invocation import Invocation, Report
from executions.engine.checkpoints.updates import Update
from executions.engine.ending import Outcome
from executions.errors import CallbackClosed, Conflict, Invalid, StaleToken
from executions.models import Event, Execution
from executions.services import actions
from tests.faults import histories, sabotage
from tests.faults.model import Model
from tests.support.runs import ADMIN, Run

# Time passes in thousands of seconds and nothing falls due on one, so the real time that a test takes does not matter.
TICK, WAIT, CALLBACK, TIMEOUT = 1000, 1200, 2200, 6700
LONGEST_BACKOFF = 4
# One number for the real run and for the proof that it would notice a missing rule.
EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", 100))
KINDS, BRANCHES = st.sampled_from(["CALLBACK", "STEP", "WAIT"]), st.sampled_from("ab")


class OneExecution(RuleBasedStateMachine):
    def __init__(self, engine):
        super().__init__()
        self.engine, self.run, self.model = engine, Run.start("modelled"), Model(TIMEOUT)
        self.holder, self.former = None, []
        self.results, self.history = map(str, itertools.count()), []

    def teardown(self):
        Execution.objects.all().delete()

    def _release(self, how):
        self.former.append(self.holder)
        self.holder = None
        self.model.finish(how)

    def _may_begin(self):
        return self.holder and self.model.status == "RUNNING" and not self.model.outlived

    # ---- workers and handlers

    @initialize(kinds=st.lists(KINDS, max_size=2))
    def under_way(self, kinds):
        """Most runs begin in the middle of an invocation, where the races are."""
        for kind, branch in zip(kinds, "ab", strict=False):
            if not self.holder:
                self.claim()
            self.begin(kind, branch)

    @precondition(lambda self: not self.holder)
    @rule()
    def claim(self):
        if self.model.claimable and self.model.crashes > 1:
            clock.advance(LONGEST_BACKOFF)
        claimed = self.engine.claim()
        assert bool(claimed) == self.model.claimable
        if claimed:
            self.holder = Invocation(claimed)
            self.model.claim()
            # Replay runs again the steps that an earlier invocation left unfinished.
            for name in self.model.running:
                self.holder.checkpoint(Report([Update(name, "STEP", "START", name=name, at_most_once=False)]))

    @precondition(_may_begin)
    @rule(kind=KINDS, branch=BRANCHES)
    def begin(self, kind, branch):
        if not self.model.free(branch):
            return
        position = 1 + sum(op.branch == branch for op in self.model.ops.values())
        seconds = {"WAIT": WAIT, "CALLBACK": CALLBACK}.get(kind, 0)
        name, path = f"{branch}{position}", f"/1/~{branch}/{position}"
        start = Update(name, kind, "START", name=name, seconds=seconds, path=path, at_most_once=False)
        self.holder.checkpoint(Report([start], awaited={name: position} if kind == "CALLBACK" else {}))
        self.model.begin(name, kind, branch, seconds)
        if kind == "STEP":
            self.model.running.add(name)

    @precondition(lambda self: self.model.running)
    @rule(reply_is_lost=st.booleans())
    def report_a_step(self, reply_is_lost):
        name, result = min(self.model.running), next(self.results)
        report = Report([Update(name, "STEP", "SUCCEED", payload=result)])
        if reply_is_lost:
            with pytest.MonkeyPatch.context() as patch, pytest.raises(ConnectionError):  # noqa: PT012
                patch.setattr(invocation.writer, "write", _then_lose_the_reply(invocation.writer.write))
                self.holder.checkpoint(report)
        self.holder.checkpoint(report)
        self.model.report(name, result)

    @precondition(lambda self: self.holder)
    @rule(how=st.sampled_from(["PENDING", "PENDING", "PENDING", "INTERRUPTED", "CRASHED", "FAILED"]))
    def finish(self, how):
        if how == "CRASHED":
            invocation.close(self.holder.execution, Outcome(how, error={"ErrorMessage": "killed"}))
        else:
            self.holder.finish(Outcome(how, error={} if how == "FAILED" else None), Report())
        self._release(how)

    @precondition(lambda self: self.former)
    @rule(data=st.data())
    def a_former_invocation_writes(self, data):
        self._is_fenced(self.former[data.draw(st.sampled_from(range(len(self.former))))])

    def _is_fenced(self, zombie):
        revision = self.run.row.revision
        with pytest.raises(StaleToken):
            zombie.checkpoint(Report([Update("stray", "STEP", "SUCCEED", payload="0", path="/9")]))
        with pytest.raises(StaleToken):
            zombie.finish(Outcome("SUCCEEDED", "0"), Report())
        assert self.run.row.revision == revision

    # ---- time

    @rule()
    def time_passes(self):
        clock.advance(TICK)
        if self.holder:
            assert leases.renew([self.holder.execution]) == {self.holder.token}
        self._run_the_scheduler()
        self.model.pass_time(TICK)

    @precondition(lambda self: self.holder)
    @rule()
    def the_worker_goes_silent(self):
        for seconds in (50, 50):
            clock.advance(seconds)
            self._run_the_scheduler()
        self._release("LOST")
        clock.advance(TICK - 100)
        self._run_the_scheduler()
        self.model.pass_time(TICK)

    def _run_the_scheduler(self):
        while due.run_due():
            pass

    # ---- people

    @precondition(lambda self: any(op.kind == "CALLBACK" for op in self.model.ops.values()))
    @rule(data=st.data())
    def answer(self, data):
        self._answer(data.draw(st.sampled_from([name for name, op in self.model.ops.items() if op.kind == "CALLBACK"])))

    def _answer(self, name):
        callback_id, result = self.run.operation(name).callback_id, next(self.results)
        if name in self.model.waiting("CALLBACK") and not self.model.ended:
            actions.succeed_callback(ADMIN, callback_id, result)
            self.model.complete(name, "SUCCEEDED", result)
        else:
            with pytest.raises(CallbackClosed):
                actions.succeed_callback(ADMIN, callback_id, result)

    @rule(act=st.sampled_from(["stop", "pause", "resume", "resume", "retry", "retry", "retry"]))
    def operate(self, act):
        model = self.model
        allowed = {
            "stop": not model.ended,
            "pause": model.status == "RUNNING",
            "resume": model.status in ("PAUSING", "PAUSED"),
            "retry": model.ended,
        }[act]
        if not allowed:
            with pytest.raises(Conflict):
                getattr(actions, act)(ADMIN, self.run.id)
            return
        getattr(actions, act)(ADMIN, self.run.id)
        if act == "stop":
            model.end("STOPPED")
        elif act == "retry":
            model.retry(CALLBACK)
        else:
            model.status = "RUNNING" if act == "resume" else "PAUSING" if model.invoked else "PAUSED"

    # ---- races that single rules, drawn at random, would seldom line up

    @precondition(_may_begin)
    @rule(kind=st.sampled_from(["CALLBACK", "WAIT"]), other=KINDS, reports=st.booleans())
    def something_arrives_while_another_branch_is_busy(self, kind, other, reports):
        self.begin(kind, "a")
        self.begin(other, "b")
        if callbacks := self.model.waiting("CALLBACK"):
            self._answer(callbacks[0])
        else:
            self.time_passes()
            self.time_passes()
        if reports and self.model.running:
            self.report_a_step(reply_is_lost=False)
        self.finish("PENDING")

    @precondition(lambda self: self.holder)
    @rule()
    def a_silent_worker_comes_back_after_its_successor_began(self):
        self.the_worker_goes_silent()
        self.claim()
        self._is_fenced(self.former[-1])

    # ---- what must hold after every rule

    @invariant()
    def agrees_with_the_model(self):
        row, model = self.run.row, self.model
        assert (row.status, row.token is not None, row.crashes) == (model.status, model.invoked, model.crashes)
        assert row.lost_workers == model.lost_workers
        if not model.invoked:
            assert (row.ready_at is not None) == model.ready
        stored = {operation.id: (operation.status, operation.result) for operation in self.run.operations}
        assert stored == {name: (op.status, op.result) for name, op in model.ops.items()}
        assert len(self.run.callbacks) == (0 if model.ended else len(model.waiting("CALLBACK")))

    @invariant()
    def the_scheduler_will_look_in_time(self):
        row = self.run.row
        moments = [row.lease_until]
        if not row.ended:
            moments += [row.deadline, *(operation.due_at for operation in self.run.operations)]
        assert all(row.due_at <= moment for moment in moments if moment)

    @invariant()
    def the_history_is_legal_and_only_grows(self):
        row, rows = self.run.row, Event.objects.filter(execution_id=self.run.id).order_by("number")
        events = [event | {"details": json.dumps(event["details"] or {})} for event in rows.values()]
        assert list(histories.problems(row.status, row.last_event, events)) == []
        assert events[: len(self.history)] == self.history
        self.history = events


def _then_lose_the_reply(write):
    def lossy(change):
        write(change)
        raise ConnectionError

    return lossy


@pytest.fixture(autouse=True)
def modelled(engine, monkeypatch):
    engine.function(lambda event, context: None, name="modelled", execution_timeout=TIMEOUT)
    monkeypatch.setattr(head_start, "wait_out", lambda execution: None)  # no step's body runs here


def test_the_engine_agrees_with_the_model(engine):
    _run(engine, max_examples=EXAMPLES)


@pytest.mark.parametrize("rule_name", sabotage.RULES)
def test_the_model_notices_a_missing_rule(engine, monkeypatch, rule_name):
    sabotage.RULES[rule_name](monkeypatch.setattr)
    with pytest.raises((AssertionError, pytest.fail.Exception, Invalid)):
        _run(engine, max_examples=EXAMPLES, phases=[Phase.generate], report_multiple_bugs=False)


def _run(engine, **more):
    options = settings(
        **more,
        stateful_step_count=30,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: OneExecution(engine), settings=options)
