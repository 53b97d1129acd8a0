import pytest

from durable_admin import idempotent, step_token
from executions.engine.retrying.retry import Request
from executions.errors import CANCELLED, Conflict, NeedsDecision
from executions.models import Execution, IdempotencyKey
from executions.services import actions, bulk
from tests.faults import histories
from tests.support.engine import NO_RETRY
from tests.support.jobs import run_jobs
from tests.support.runs import ADMIN


def test_undone_steps_run_again_and_can_be_undone_again(engine, shop, trip):
    shop.broken = {"charge"}
    run = engine.start(trip)
    shop.broken, shop.effects = set(), []

    engine.retry(run)
    assert (run.status, shop.effects) == ("RUNNING", ["seat", "room", "charge"])
    shop.cancel(run)
    assert (run.status, shop.released) == ("STOPPED", ["room", "seat"])
    assert histories.problems_of(run) == []


def test_a_charge_is_repeated_only_when_asked_and_keeps_its_token(engine, shop):
    tokens = {"before": [], "seat": [], "charge": [], "ask": []}

    def note(name):
        tokens[name].append(step_token())

    @engine.function
    def order(event, context):
        context.step(lambda: note("before"), name="before")
        context.step(lambda: note("seat"), name="seat", undo=lambda: None)
        context.step(lambda: note("charge"), name="charge")
        context.wait_for_callback(lambda _: note("ask"), name="ask")

    shop.cancel(run := engine.start("order"))
    with pytest.raises(NeedsDecision, match="'charge' succeeded and was not undone"):
        engine.retry(run)
    engine.retry(run, repeat_interrupted=True)

    counts = {name: (len(seen), len(set(seen))) for name, seen in tokens.items()}
    assert counts == {"before": (1, 1), "seat": (2, 2), "charge": (2, 1), "ask": (2, 2)}
    engine.answer(run)
    assert run.status == "SUCCEEDED"


def test_an_invoke_is_repeated_only_when_asked(engine, shop):
    engine.function(lambda event, context: shop.step(context, "charge"), name="pay")

    @engine.function
    def order(event, context):
        shop.hold(context, "seat")
        context.invoke("pay", {})
        raise ValueError("No.")

    with pytest.raises(NeedsDecision, match="An invoke ran"):
        engine.retry(engine.complete("order"))


def test_idempotency_keys_of_an_undone_step_and_of_its_undo_are_released(engine, shop):
    @idempotent(key="@", scope="effects")
    def once(effect):
        return shop.do(effect)

    @engine.function
    def order(event, context):
        context.step(lambda: once("seat"), undo=lambda: once("release seat"))
        context.step(lambda: once("charge"))
        raise ValueError("No.")

    run = engine.start("order")
    assert IdempotencyKey.objects.count() == 2
    engine.retry(run, repeat_interrupted=True)
    assert shop.effects == ["seat", "charge", "release seat", "seat", "release seat"]


def test_in_a_map_only_the_undone_steps_and_what_follows_them_run_again(engine, shop):
    def book(child, item, index, items):
        shop.step(child, f"look {item}")
        return item == "b" and shop.hold(child, item)

    @engine.function
    def order(event, context):
        held = context.map("ab", book).get_results()
        shop.step(context, "charge")
        return held

    shop.broken = {"charge"}
    run = engine.start("order")
    shop.broken, shop.effects = set(), []
    engine.retry(run)
    assert (run.result, shop.effects) == ([False, "b"], ["b", "charge"])


@pytest.fixture
def half_undone(engine, shop, trip):
    """It failed at the charge, and both of its undos failed."""
    shop.broken = {"charge", "release room", "release seat"}
    run = engine.start(trip)
    assert (run.status, run.row.failed_undos, run.row.current_name) == ("FAILED", 2, "undo room")
    shop.broken, shop.effects = set(), []
    return run


def test_a_failed_undo_is_retried_alone(engine, shop, half_undone):
    run, error = half_undone, half_undone.error
    engine.retry(run, from_operation=run.operation("undo seat").id)
    assert (run.status, run.row.failed_undos, shop.effects) == ("FAILED", 1, ["release seat"])

    engine.retry(run, only_undos=True)
    assert (run.row.failed_undos, run.row.current_name, run.error) == (0, "charge", error)
    assert shop.effects == ["release seat", "release room"]
    with pytest.raises(Conflict, match="No undo"):
        engine.retry(run, only_undos=True)


def test_a_retry_settles_failed_undos_first_and_goes_no_further_if_one_fails_again(engine, shop, half_undone):
    run, shop.broken = half_undone, {"release seat"}
    engine.retry(run)
    assert (run.status, run.row.failed_undos, shop.effects) == ("FAILED", 1, ["release room"])

    shop.broken = set()
    engine.retry(run)
    assert (run.status, run.row.retries, run.row.undoing) == ("RUNNING", 2, False)
    assert shop.effects == ["release room", "release seat", "seat", "room", "charge"]
    assert histories.problems_of(run) == []


def test_a_cancel_calls_off_the_retry_that_waits_for_undos(engine, shop, half_undone):
    actions.retry(ADMIN, half_undone.id)
    shop.cancel(half_undone)
    assert (half_undone.row.ended, shop.effects) == (True, ["release room", "release seat"])


def test_an_admin_records_an_undo_as_done_by_hand(engine, shop, half_undone):
    run = half_undone
    actions.retry(ADMIN, run.id, request=Request(only_undos=True, results={run.operation("undo room").id: "null"}))
    engine.settle()
    assert (run.status, run.row.failed_undos, shop.effects) == ("FAILED", 0, ["release seat"])


def test_a_failed_child_settles_its_undos_and_runs_again_with_its_caller(engine, shop):
    @engine.function
    def child(event, context):
        shop.hold(context, "seat")
        return context.step(lambda: shop.do("charge"), config=NO_RETRY)

    engine.function(lambda event, context: context.invoke("child", {}), name="parent")
    shop.broken = {"charge", "release seat"}
    run = engine.complete("parent")
    shop.broken, shop.effects = set(), []

    engine.retry(run)
    assert (run.result, shop.effects) == ("charge", ["release seat", "seat", "charge"])


def _job(engine, action):
    job = bulk.start(ADMIN, bulk.draft(ADMIN, action, Execution.objects.all()).id, "")
    run_jobs(engine, 2)
    return bulk.get(ADMIN, job.id).counts


def test_bulk_jobs_cancel_retry_undos_and_set_aside_what_would_be_repeated(engine, shop, trip):
    runs, shop.broken = [engine.start(trip), engine.start(trip)], {"release room"}
    assert _job(engine, "cancel") == {"SUCCEEDED": 2}
    assert [(run.row.error_type, run.row.failed_undos) for run in runs] == [(CANCELLED, 1)] * 2

    assert _job(engine, "retry") == {"SKIPPED": 2}
    assert _job(engine, "retry_undos") == {"FAILED": 2}
    shop.broken = set()
    assert _job(engine, "retry_undos") == {"SUCCEEDED": 2}
    assert _job(engine, "retry") == {"SET_ASIDE": 2}
    assert shop.effects.count("charge") == 2
