"""Hypothesis interleaves senders, a handler, time and an operator, and checks that every signal is in one place."""

import json
from itertools import count

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from executions.database import clock
from executions.engine import due, leases, store
from executions.engine.checkpoints import head_start, invocation
from executions.engine.checkpoints.invocation import Invocation, Report
from executions.engine.checkpoints.updates import Update
from executions.engine.ending import Outcome
from executions.engine.retrying.retry import Request
from executions.engine.signaling import chains
from executions.errors import Conflict
from executions.models import Execution, Operation
from executions.models.signal import Signal
from executions.services import actions, signals
from tests.faults.test_state_machine import EXAMPLES
from tests.support.runs import ADMIN, Run

NAMES = st.sampled_from("ab")


class OneChain(RuleBasedStateMachine):
    def __init__(self, engine):
        super().__init__()
        self.engine, self.first, self.holder = engine, Run.start("modelled"), None
        self.sent, self.positions = {}, count(1)  # each accepted signal's name, by its id, which is also its data

    def teardown(self):
        Execution.objects.all().delete()

    @property
    def run(self):
        return Run(chains.latest(self.first.row).id)

    @rule(name=NAMES, id=st.integers(0, 12))
    def send(self, name, id):
        if self.run.row.ended and id not in self.sent:
            with pytest.raises(Conflict):
                signals.send(ADMIN, self.first.id, name, str(id), id=id)
        else:
            assert signals.send(ADMIN, self.first.id, name, str(id), id=id).repeated == (id in self.sent)
            self.sent.setdefault(id, name)

    @rule(names=st.sets(NAMES, min_size=1), timeout=st.sampled_from([None, 0, 1500]))
    def wait(self, names, timeout):
        if self._claim():
            position = next(self.positions)
            options = {"signals": sorted(names), "only_looks": timeout == 0, "awaited_after": position}
            start = Update(f"w{position}", "CALLBACK", "START", seconds=timeout or 0, path=f"/{position}")
            start.options = options
            self.holder.checkpoint(Report([start]))

    @rule(how=st.sampled_from(["PENDING", "CRASHED", "FAILED", "CONTINUED"]))
    def finish(self, how):
        if not self._claim():
            return
        holder, self.holder = self.holder, None
        if how == "CRASHED":
            invocation.close(holder.execution, Outcome(how, error={"ErrorMessage": "killed"}))
        elif how == "CONTINUED":
            holder.next_input = "{}"
            holder.finish(Outcome("SUCCEEDED"), Report())
        else:
            holder.finish(Outcome(how, error={} if how == "FAILED" else None), Report())

    def _claim(self):
        if not self.holder and (claimed := self.engine.claim()):
            self.holder = Invocation(claimed)
        return self.holder

    @rule()
    def time_passes(self):
        clock.advance(1000)
        if self.holder:
            leases.renew([self.holder.execution])
        while due.run_due():
            pass

    @rule()
    def pause_or_resume(self):
        if not (row := self.run.row).ended:
            (actions.resume if row.paused_at else actions.pause)(ADMIN, row.id)

    @rule(data=st.data())
    def stop_or_retry(self, data):
        run = self.run
        if run.row.ended:
            origin = data.draw(st.sampled_from([None, *(wait.id for wait in run.operations)]))
            actions.retry(ADMIN, run.id, request=Request(from_operation=origin))
        else:
            actions.stop(ADMIN, run.id)

    @invariant()
    def every_signal_is_with_one_wait_or_in_the_latest_mailbox(self):
        run = self.run
        answered = Operation.objects.filter(discarded=False, result__isnull=False)
        taken = [(wait, json.loads(wait.result)) for wait in answered]
        mailbox = list(Signal.objects.filter(execution_id=run.id, taken_at=None))
        assert sorted([got["data"] for _, got in taken] + [int(row.data) for row in mailbox]) == sorted(self.sent)
        assert all(got["name"] == self.sent[got["data"]] in wait.option("signals") for wait, got in taken)
        if not run.row.ended:
            awaited = {name for wait in store.operations(run.row, store.OPEN) for name in wait.option("signals")}
            assert not awaited & {row.name for row in mailbox}

    @invariant()
    def none_has_overtaken_an_older_one_of_its_name(self):
        arrival = {id: place for place, id in enumerate(self.sent)}
        rows = sorted(Signal.objects.all(), key=lambda row: arrival[int(row.data)])
        for name in "ab":
            still_waiting = [row.taken_at is None for row in rows if row.name == name]
            assert still_waiting == sorted(still_waiting)

    @invariant()
    def the_chain_is_one_line(self):
        links = list(Execution.objects.order_by("chain_position"))
        assert [link.continued_as for link in links] == [*(link.id for link in links[1:]), None]
        assert [link.status == "SUCCEEDED" for link in links] == [*[True] * (len(links) - 1), False]


def test_every_signal_is_taken_once_and_in_order(engine, monkeypatch):
    engine.function(lambda event, context: None, name="modelled", execution_timeout=1_000_000)
    monkeypatch.setattr(head_start, "wait_out", lambda execution: None)
    options = settings(
        max_examples=EXAMPLES,
        stateful_step_count=30,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: OneChain(engine), settings=options)
