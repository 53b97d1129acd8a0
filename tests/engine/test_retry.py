import threading
from collections import Counter

import pytest
from aws_durable_execution_sdk_python import StepError
from aws_durable_execution_sdk_python.config import (
    CallbackConfig,
    CompletionConfig,
    Duration,
    MapConfig,
    NestingType,
    StepConfig,
    WaitForCallbackConfig,
)
from aws_durable_execution_sdk_python.retries import RetryDecision

from executions.engine.retrying.retry import Request
from executions.errors import CallbackClosed, Conflict, NeedsDecision
from executions.formats import values
from executions.services import actions
from tests.support.engine import AT_MOST_ONCE, NO_RETRY
from tests.support.runs import ADMIN


class World:
    """Counts each step's runs, and fails those that are `broken`."""

    def __init__(self):
        self.calls, self.broken = Counter(), set()

    def step(self, context, name, config=NO_RETRY):
        def body():
            self.calls[name] += 1
            if name in self.broken:
                raise RuntimeError(f"{name} is down")
            return name

        return context.step(body, name=name, config=config)


@pytest.fixture
def world():
    return World()


def preview(run, **request):
    plan = actions.preview_retry(ADMIN, run.id, Request(**request))
    parts = ("kept", "again", "discarded", "reopened", "continued", "undecided")
    return {part: [row.name for row in getattr(plan, part)] for part in parts if getattr(plan, part)}


def test_the_failed_step_runs_again_with_its_attempts_reset(engine, world):
    twice = StepConfig(retry_strategy=lambda error, attempt: RetryDecision(attempt < 2, Duration(1)))

    @engine.function
    def flow(event, context):
        world.step(context, "a")
        return context.run_in_child_context(lambda c: [world.step(c, "b"), world.step(c, "c", twice)], name="inner")

    world.broken = {"c"}
    run = engine.complete("flow", name="same-name")
    assert preview(run) == {"kept": ["a", "b"], "again": ["c"], "reopened": ["inner"]}
    engine.retry(run)
    assert (run.status, world.calls["c"]) == ("FAILED", 4)
    world.broken = set()
    engine.retry(run)
    assert (run.result, run.row.name, world.calls) == (["b", "c"], "same-name", {"a": 1, "b": 1, "c": 5})
    assert run.history.count("ExecutionFailed") == 2
    assert [event.number for event in run.events] == list(range(1, len(run.events) + 1))


@pytest.mark.parametrize("nesting", NestingType)
@pytest.mark.parametrize("padding", [0, 100_000], ids=["stored", "replayed from items"])
def test_only_a_maps_failed_items_run_again(engine, world, nesting, padding):
    def item(branch, number, *_):
        world.step(branch, f"reserve {number}")
        return world.step(branch, f"charge {number}") + " " * padding

    @engine.function
    def batch(event, context):
        config = MapConfig(nesting_type=nesting, completion_config=CompletionConfig.all_completed())
        result = context.map(range(6), item, config=config)
        result.throw_if_error()
        return [text.strip() for text in result.get_results()]

    world.broken = {"charge 1", "reserve 4"}
    run = engine.complete("batch")
    assert sorted(preview(run)["again"]) == ["charge 1", "reserve 4"]
    world.broken = set()
    engine.retry(run)
    assert run.result == [f"charge {number}" for number in range(6)]
    assert {name for name, count in world.calls.items() if count > 1} == {"charge 1", "reserve 4"}


def test_a_step_that_outran_its_failed_map_is_not_repeated(engine, world):
    paying, map_ended = threading.Event(), threading.Event()

    def pay():
        paying.set()
        assert map_ended.wait(30)
        world.calls["pay"] += 1

    def item(branch, number, *_):
        if number:
            return branch.step(pay, name="pay", config=AT_MOST_ONCE)
        assert paying.wait(30)
        return world.step(branch, "check")

    @engine.function
    def fail_fast(event, context):
        result = context.map(range(2), item)
        map_ended.set()
        result.throw_if_error()

    world.broken = {"check"}
    run = engine.complete("fail_fast")
    world.broken = set()
    engine.retry(run)
    assert (run.status, world.calls) == ("SUCCEEDED", {"pay": 1, "check": 2})


@pytest.fixture
def compensated(engine, world):
    @engine.function
    def saga(event, context):
        world.step(context, "reserve")
        try:
            return world.step(context, "charge")
        except StepError:
            world.step(context, "release")
            raise

    world.broken = {"charge"}
    run = engine.complete("saga")
    world.broken = set()
    return run


def test_a_failure_that_was_compensated_stays_as_recorded(engine, world, compensated):
    assert actions.preview_retry(ADMIN, compensated.id).repeats_nothing
    engine.retry(compensated)
    assert (compensated.status, world.calls) == ("FAILED", {"reserve": 1, "charge": 1, "release": 1})


def test_a_re_run_discards_everything_after_it(engine, world, compensated):
    charge = compensated.operation("charge").id
    assert preview(compensated, from_operation=charge) == {
        "kept": ["reserve"],
        "again": ["charge"],
        "discarded": ["release"],
    }
    engine.retry(compensated, from_operation=charge)
    assert (compensated.result, compensated.operation("release"), world.calls["reserve"]) == ("charge", None, 1)


def test_a_re_run_inside_a_flat_branch_leaves_its_siblings(engine, world):
    @engine.function
    def flat(event, context):
        config = MapConfig(nesting_type=NestingType.FLAT, max_concurrency=1)
        context.map("xy", lambda b, key, *_: [world.step(b, f"{key}{n}") for n in (1, 2)], name="map", config=config)
        world.step(context, "end")

    run = engine.complete("flat")
    engine.retry(run, from_operation=run.operation("x1").id)
    assert (run.status, world.calls) == ("SUCCEEDED", {"x1": 2, "x2": 2, "y1": 1, "y2": 1, "end": 2})


@pytest.fixture
def interrupted(engine, world):
    def pay():
        world.calls["pay"] += 1
        if world.calls["pay"] == 1:
            raise SystemExit
        return {"charge": "second"}

    engine.function(lambda event, context: context.step(pay, name="pay", config=AT_MOST_ONCE)["charge"], name="pay")
    return engine.complete("pay")


def test_an_interrupted_payment_runs_again_only_on_the_operators_word(engine, world, interrupted):
    with pytest.raises(NeedsDecision, match="'pay' was interrupted"):
        engine.retry(interrupted)
    assert (interrupted.status, world.calls["pay"]) == ("FAILED", 1)
    engine.retry(interrupted, repeat_interrupted=True)
    assert interrupted.result == "second"


def test_its_result_can_be_recorded_by_hand_instead(engine, world, interrupted):
    engine.retry(interrupted, results={interrupted.operation("pay").id: values.as_step_result({"charge": "first"})})
    assert (interrupted.result, world.calls["pay"]) == ("first", 1)


def test_a_parents_retry_does_not_repeat_its_childs_interrupted_payment(engine, world, interrupted):
    world.calls.clear()
    engine.function(lambda event, context: context.invoke("pay", {}), name="parent")
    with pytest.raises(NeedsDecision):
        engine.retry(engine.complete("parent"))


def test_a_stale_preview_is_refused(engine, compensated):
    revision = actions.preview_retry(ADMIN, compensated.id).execution.revision
    engine.retry(compensated)
    with pytest.raises(Conflict, match="has changed"):
        engine.retry(compensated, revision=revision)


@pytest.fixture
def sent(engine):
    ids, config = [], WaitForCallbackConfig(timeout=Duration(60))
    engine.function(lambda event, context: context.wait_for_callback(ids.append, "ask", config), name="ask")
    return ids


def test_a_timed_out_approval_is_asked_again_under_a_new_id(engine, sent):
    run = engine.start("ask")
    engine.advance(61)
    engine.retry(run)
    assert (len(set(sent)), run.callbacks) == (2, sent[1:])
    with pytest.raises(CallbackClosed, match="replaced"):
        actions.succeed_callback(ADMIN, sent[0])
    engine.answer(run, "yes")
    assert run.result == "yes"


def test_an_approval_that_was_merely_open_keeps_its_id_and_gets_its_time_again(engine, sent):
    run = engine.start("ask")
    actions.stop(ADMIN, run.id)
    engine.advance(600)
    engine.retry(run)
    assert (run.status, run.callbacks, len(sent)) == ("RUNNING", sent, 1)


def test_a_bare_callback_counts_from_where_it_is_awaited(engine, world):
    @engine.function
    def bare(event, context):
        callback = context.create_callback("answer", CallbackConfig(timeout=Duration(60)))
        world.step(context, "send")
        return callback.result()

    run = engine.start("bare")
    (callback,) = run.callbacks
    engine.advance(61)
    assert preview(run) == {"kept": ["send"], "continued": ["answer"]}
    engine.retry(run)
    assert (run.callbacks, world.calls["send"]) == ([callback], 1)


def test_a_bare_callback_whose_timeout_was_handled_is_not_reopened(engine, world):
    @engine.function
    def handled(event, context):
        try:
            context.create_callback("answer", CallbackConfig(timeout=Duration(60))).result()
        except Exception:
            world.step(context, "escalate")

    world.broken = {"escalate"}
    run = engine.start("handled")
    engine.advance(61)
    assert preview(run) == {"kept": ["answer"], "again": ["escalate"]}


def test_a_timed_out_execution_gets_a_new_deadline_and_its_wait_keeps_its_end(engine):
    engine.function(lambda event, context: context.wait(150), name="slow", execution_timeout=100)
    run = engine.start("slow")
    engine.advance(101)
    actions.retry(ADMIN, run.id)
    engine.advance(50)
    assert run.status == "SUCCEEDED"


@pytest.fixture
def family(engine, world):
    engine.function(lambda event, context: context.wait(10) or world.step(context, "work"), name="child")
    engine.function(lambda event, context: context.invoke("child", {}, name="call"), name="parent")


def test_a_stopped_parent_picks_up_its_childs_result(engine, world, family):
    run = engine.start("parent")
    actions.stop(ADMIN, run.id)
    engine.advance(11)
    engine.retry(run)
    assert (run.result, len(run.children), world.calls["work"]) == ("work", 1, 1)


def test_a_parents_retry_retries_the_same_child(engine, world, family):
    world.broken = {"work"}
    run = engine.complete("parent")
    world.broken = set()
    engine.retry(run)
    assert (run.result, [child.row.retries for child in run.children]) == ("work", [1])


def test_only_a_re_run_starts_a_second_child(engine, family):
    run = engine.complete("parent")
    engine.retry(run, from_operation=run.operation("call").id)
    assert (run.result, len(run.children)) == ("work", 2)


@pytest.mark.parametrize("result", [object(), "x" * 6 * 2**20], ids=["not serializable", "too large"])
def test_any_step_whose_result_could_not_be_stored_runs_again_only_on_the_operators_word(engine, world, result):
    def send():
        world.calls["send"] += 1
        return result if world.calls["send"] == 1 else "sent"

    engine.function(lambda event, context: context.step(send, name="send", config=NO_RETRY), name="unstored")
    run = engine.complete("unstored")
    with pytest.raises(NeedsDecision, match="'send' ran, but its result could not be stored"):
        engine.retry(run)
    engine.retry(run, repeat_interrupted=True)
    assert (run.result, world.calls["send"]) == ("sent", 2)
