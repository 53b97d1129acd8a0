"""A branch goes on as soon as what it waits for completes, whatever its siblings are doing."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import CompletionConfig, MapConfig, NestingType, ParallelConfig
from django.db import connections

from executions.handlers.sdk import waiting_branches
from executions.handlers.sdk.session import Session
from executions.services import actions, signals
from tests.support.runs import ADMIN, Run
from tests.support.waiting import eventually

FIRST_SUCCESS = ParallelConfig(completion_config=CompletionConfig.first_successful())


@pytest.fixture
def holding(monkeypatch):
    """Set once some branch has suspended and is held for its operation."""
    held, receive = threading.Event(), waiting_branches.WaitingBranches._receive

    def spy(self, event):
        receive(self, event)
        if self._held:
            held.set()

    monkeypatch.setattr(waiting_branches.WaitingBranches, "_receive", spy)
    return held


def meanwhile(engine, function, act):
    """Runs the function's first invocation, while another thread acts on the run."""

    def outside():
        try:
            act(run)
        finally:
            connections.close_all()

    run = Run.start(function)
    claimed = engine.claim()
    with ThreadPoolExecutor() as pool:
        acting = pool.submit(outside)
        engine.invoke(claimed)
        acting.result()
    return run


def answer(engine, run):
    actions.succeed_callback(ADMIN, run.callbacks[0], "yes")


def run_child(engine, run):
    engine.invoke(engine.database.call(engine.claim))


def by_callback(branch):
    return branch.wait_for_callback(lambda callback_id: None)


def in_a_map(branch):
    def item(inner, index, *_):
        return inner.wait(3600) if index else by_callback(inner)

    config = MapConfig(nesting_type=NestingType.FLAT, completion_config=CompletionConfig.first_successful())
    return branch.map(range(2), item, config=config).get_results()[0]


WAITS = {
    "callback": (by_callback, answer),
    "nested": (in_a_map, answer),
    "invoke": (lambda branch: branch.invoke("child", {}), run_child),
    "signal": (
        lambda branch: branch.wait_for_signal("go").data,
        lambda engine, run: signals.send(ADMIN, run.id, "go", '"yes"'),
    ),
}


@pytest.mark.parametrize("kind", WAITS)
def test_it_goes_on_in_the_middle_of_a_siblings_step(engine, holding, kind):
    (wait, complete), went_on, ran = WAITS[kind], threading.Event(), []
    engine.function(lambda event, context: "yes", name="child")

    def waits(branch):
        branch.step(lambda: ran.append("before"))
        return wait(branch)

    def works(branch):
        return [branch.step(lambda: ran.append("work") or went_on.wait(30)) for _ in range(8)]

    @engine.function
    def race(event, context):
        batch = context.parallel([waits, works], config=FIRST_SUCCESS)
        went_on.set()
        return batch.get_results()

    run = meanwhile(
        engine, "race", lambda run: holding.wait(30) and eventually(lambda: len(ran) == 2) and complete(engine, run)
    )
    assert (run.result, sorted(ran)) == (["yes"], ["before", "work"])


def test_it_hears_while_later_items_of_a_bounded_map_run(engine):
    third_began, first_done = threading.Event(), threading.Event()

    def item(branch, index, *_):
        if index == 0:
            answered = by_callback(branch)
            return branch.step(lambda: first_done.set() or answered)
        return branch.step(lambda: index == 1 or third_began.set() or first_done.wait(30))

    config = MapConfig(max_concurrency=2)
    engine.function(lambda event, context: context.map(range(3), item, config=config).get_results(), name="flow")
    run = meanwhile(
        engine, "flow", lambda run: third_began.wait(30) and eventually(lambda: run.callbacks) and answer(engine, run)
    )
    assert run.result == ["yes", True, True]


def test_the_invocation_suspends_once_no_branch_is_running(engine, holding):
    branches = [by_callback, lambda branch: branch.step(lambda: holding.wait(30)), lambda branch: branch.wait(60)]
    engine.function(lambda event, context: context.parallel(branches).get_results(), name="flow")
    run = engine.start("flow")
    assert (run.row.token, run.history.count("InvocationCompleted")) == (None, 1)
    engine.answer(run, "yes")
    engine.run(run.id)
    assert run.result == ["yes", True, None]


def test_an_answer_during_a_pause_is_kept_for_the_resume(engine, holding):
    answered, began = threading.Event(), threading.Event()
    branches = [by_callback, lambda branch: branch.step(lambda: began.set() or answered.wait(30))]
    engine.function(lambda event, context: context.parallel(branches).get_results(), name="flow")

    def pause_and_answer(run):
        assert all([holding.wait(30), began.wait(30)])
        actions.pause(ADMIN, run.id)
        answer(engine, run)
        answered.set()

    run = meanwhile(engine, "flow", pause_and_answer)
    assert run.status == "PAUSED"
    actions.resume(ADMIN, run.id)
    engine.settle()
    assert run.result == ["yes", True]


def test_nothing_is_read_for_branches_that_do_not_wait(engine, monkeypatch):
    looks = []
    monkeypatch.setattr(waiting_branches, "POLL_SECONDS", 0)
    monkeypatch.setattr(Session, "has_updates", lambda self, every: looks.append(1))
    engine.function(lambda event, context: context.map(range(9), lambda c, *_: c.step(int)).success_count, name="flow")
    assert (engine.start("flow").result, looks) == (9, [])


def test_a_handler_written_for_lambda_is_scheduled_as_on_lambda(engine, holding):
    @durable_execution
    def flow(event, context):
        context.parallel([lambda branch: branch.create_callback().result(), lambda branch: branch.invoke("flow", {})])

    engine.register(flow)
    Run.start("flow")
    engine.invoke(claimed := engine.claim())
    assert not holding.is_set()
    assert not any(row.option("at_once") for row in Run(claimed.id).operations)
