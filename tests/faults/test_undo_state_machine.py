"""Hypothesis interleaves real handlers with crashes, signals, time and an operator, and holds them to their undos.

The handlers keep a ledger, in which each thing that is taken is known by its step token.
"""

import os
import sys
from contextlib import suppress

import pytest
from aws_durable_execution_sdk_python.config import Duration, MapConfig, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import durable_admin
from durable_admin import step_token
from executions.database import clock
from executions.engine import due
from executions.engine.checkpoints import head_start
from executions.engine.retrying.retry import Request
from executions.engine.signaling import chains
from executions.engine.undoing import undo_record
from executions.errors import MISMATCH, Refused
from executions.models import Execution
from executions.services import actions
from tests.faults import histories
from tests.support.runs import ADMIN, Run, this_execution

EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", 50))
TWO_ATTEMPTS = StepConfig(retry_strategy=lambda error, attempts: RetryDecision(attempts < 2, Duration(1)))
ACTIONS = ["cancel", "cancel", "stop", "pause", "resume", "retry", "retry", "confirm", "undos", "go", "go", "quit"]
TROUBLE = ["none", "none", "raise", "crash before", "crash after", "cancel", "stop", "pause"]


class World:
    """The other systems, and what goes wrong in the next step or undo."""

    def reset(self):
        self.trouble, self.down, self.wrong = "none", set(), []
        self.released, self.charges = [], {}

    def call(self, execution_id, name, effect):
        trouble, self.trouble = self.trouble, "none"
        if trouble == "raise" or name in self.down:
            raise ConnectionError
        if trouble == "crash before":
            sys.exit(1)
        result = effect()
        if trouble == "crash after":
            sys.exit(1)
        if trouble != "none":
            with suppress(Refused):
                getattr(actions, trouble)(ADMIN, execution_id)
        return result

    def hold(self, context, name):
        execution_id = this_execution(context)

        def release(token):
            self._check_undo(Run(execution_id), name, token)
            self.call(execution_id, f"undo {name}", lambda: self.released.append(token))

        options = {"name": name, "config": TWO_ATTEMPTS, "undo": release, "undo_config": TWO_ATTEMPTS}
        return context.step(lambda: self.call(execution_id, name, step_token), **options)

    def charge(self, context):
        execution_id = this_execution(context)
        tokens = self.charges.setdefault(execution_id, set())
        context.step(
            lambda: self.call(execution_id, "charge", lambda: tokens.add(step_token())), "charge", TWO_ATTEMPTS
        )

    def _check_undo(self, run, name, token):
        undos = undo_record.current_undos(rows := run.operations)
        (own,) = (undo for undo in undos if undo.name == f"undo {name}")
        step = next(row for row in rows if row.id == own.option("step"))
        faults = {
            "ran again after its checkpoint": own.status == "SUCCEEDED",
            "was given another result than its step's": step.result_value != token,
            "ran before a newer step's": any(undo.open and undo.sequence < own.sequence for undo in undos),
            "ran before its child had ended": any(
                child.row.undoing and not child.row.retries for child in run.children
            ),
        }
        self.wrong += [f"The undo of {name} {fault}." for fault, happened in faults.items() if happened]


world = World()


def subscription(event, context):
    world.hold(context, "seat")
    context.map("ab", lambda item, name, *_: world.hold(item, name), config=MapConfig(max_concurrency=1))
    world.charge(context)
    context.invoke("parcel", {})
    context.wait_for_signal("go", timeout=2500)
    if event["month"] < 2:
        context.continue_as_new({"month": event["month"] + 1})


def parcel(event, context):
    world.hold(context, "van")
    context.wait(500)


class OneChain(RuleBasedStateMachine):
    def __init__(self, engine):
        super().__init__()
        world.reset()
        self.engine, self.first = engine, Run.start("subscription", {"month": 1})

    @property
    def latest(self):
        return chains.latest(self.first.row)

    @initialize(invocations=st.integers(0, 16))
    def under_way(self, invocations):
        for _ in range(invocations):
            self.invoke("none")

    @rule(trouble=st.sampled_from(TROUBLE))
    def invoke(self, trouble):
        """It goes as far as one checkpoint."""
        world.trouble = trouble
        if claimed := self.engine.claim():
            self.engine.invoke(claimed)
        world.trouble = "none"
        due.run_due()

    @rule()
    def all_that_is_due_is_done(self):
        self.engine.advance(20)

    @rule(seconds=st.sampled_from([1000, 1000, 7000]))
    def time_passes(self, seconds):
        clock.advance(seconds)
        due.run_due()

    @rule(names=st.sets(st.sampled_from(["charge", "b", "undo seat", "undo a", "undo van"]), max_size=2))
    def services_go_down(self, names):
        world.down = names

    @rule(action=st.sampled_from(ACTIONS), on_child=st.sampled_from([False, False, True]))
    def operate(self, action, on_child):
        target = self.latest
        target = (on_child and target.children.order_by("id").last()) or target
        requests = {"confirm": Request(repeat_interrupted=True), "undos": Request(only_undos=True), "retry": Request()}
        with suppress(Refused):
            if action in requests:
                actions.retry(ADMIN, target.id, request=requests[action])
            elif action in ("go", "quit"):
                durable_admin.get(target.id).signal(action)
            else:
                getattr(actions, action)(ADMIN, target.id)

    @invariant()
    def no_undo_is_skipped_or_repeated(self):
        assert world.wrong == []
        assert all(len(tokens) <= 1 for tokens in world.charges.values()), "A charge was repeated with a new token."
        for row in Execution.objects.all():
            run = Run(row.id)
            assert histories.problems_of(run) == []
            assert row.error_type != MISMATCH
            held = [step.result_value for step in run.operations if step.option("undo") and step.status == "SUCCEEDED"]
            left = [token for token in held if token not in world.released]
            if not row.ending_as:
                assert left == held, "It relies on something that was given back."
            if row.ended and row.status != "SUCCEEDED" and run.error["ErrorType"] != "Execution.Stopped":
                assert len(left) <= row.failed_undos, "An undo was skipped."

    def teardown(self):
        try:
            if not sys.exc_info()[0]:
                self._a_cancel_settles_everything()
        finally:
            Execution.objects.all().delete()

    def _a_cancel_settles_everything(self):
        world.down = set()
        for _ in range(2):
            for row in Execution.objects.filter(ended_at=None):
                with suppress(Refused):
                    actions.cancel(ADMIN, row.id)
            self.engine.advance(100)
            for row in Execution.objects.filter(failed_undos__gt=0):
                actions.retry(ADMIN, row.id, request=Request(only_undos=True))
            self.engine.advance(100)
        self.no_undo_is_skipped_or_repeated()
        assert not Execution.objects.filter(ended_at=None).exists()
        assert not Execution.objects.filter(failed_undos__gt=0).exists()


@pytest.fixture(autouse=True)
def functions(engine, monkeypatch):
    engine.function(subscription, execution_timeout=6700, cancel_on=["quit"])
    engine.function(parcel)
    engine.replays_often = True
    monkeypatch.setattr(head_start, "wait_out", lambda execution: None)  # steps and operators take turns here


def test_no_undo_is_skipped_or_repeated(engine):
    _run(engine)


def test_the_machine_notices_a_skipped_undo(engine, monkeypatch):
    steps_to_undo = undo_record.steps_to_undo
    monkeypatch.setattr(undo_record, "steps_to_undo", lambda rows: [s for s in steps_to_undo(rows) if s.name != "a"])
    with pytest.raises(AssertionError):
        _run(engine, phases=[Phase.generate], report_multiple_bugs=False)


def _run(engine, **more):
    options = settings(
        **more,
        max_examples=EXAMPLES,
        stateful_step_count=25,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: OneChain(engine), settings=options)
