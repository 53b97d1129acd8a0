import durable_admin
from durable_admin import Limit
from executions.engine.retrying.retry import Request
from executions.services import actions
from tests.support.runs import ADMIN, Run


def test_a_cancel_on_signal_undoes_and_a_retry_puts_other_signals_back(engine, shop):
    @engine.function(cancel_on=["quit"])
    def member(event, context):
        shop.hold(context, "seat")
        paid = context.wait_for_signal("paid")
        context.wait_for_signal("done")
        return paid.data

    run = engine.start("member")
    for signal in ("paid", "quit"):
        durable_admin.get(run.id).signal(signal, 42)
        engine.settle()
    assert (run.status, shop.released) == ("STOPPED", ["seat"])

    engine.retry(run)
    durable_admin.get(run.id).signal("done")
    engine.settle()
    assert (run.result, shop.effects) == (42, ["seat", "release seat", "seat"])


def test_the_first_id_of_a_chain_cancels_its_newest_execution(engine, shop):
    @engine.function
    def monthly(event, context):
        shop.hold(context, f"month {event}")
        return context.wait(60) if event else context.continue_as_new(1)

    shop.cancel(first := engine.start("monthly", 0))
    assert (Run(first.row.continued_as).status, shop.released) == ("STOPPED", ["month 1"])


def test_a_step_with_a_limit_is_undone_and_one_that_was_queued_never_runs(engine, shop):
    limit = Limit("desk", rate=1, per=3600)
    engine.function(lambda event, context: [shop.hold(context, thing, limit=limit) for thing in "ab"], name="queue")

    shop.cancel(run := engine.start("queue"))
    assert (run.status, shop.effects) == ("STOPPED", ["a", "release a"])


def test_a_concurrency_key_is_held_until_the_undos_end_and_their_retry_queues_again(engine, shop):
    @engine.function(concurrency_key="tenant", max_per_key=1)
    def job(event, context):
        shop.hold(context, event["thing"])
        context.wait(60)

    first, second = (engine.start("job", {"tenant": 1, "thing": thing}) for thing in "ab")
    shop.broken = {"release a"}
    shop.cancel(first)
    assert (first.row.failed_undos, shop.effects) == (1, ["a", "b"])

    shop.broken = set()
    actions.retry(ADMIN, first.id, request=Request(only_undos=True))
    engine.settle()
    assert shop.released == []
    engine.advance(61)
    assert (first.status, second.status, shop.released) == ("STOPPED", "SUCCEEDED", ["a"])


def test_a_retry_reaches_the_failed_end_of_a_chain_that_went_on_while_its_caller_was_stopped(engine, shop):
    @engine.function
    def chain(event, context):
        context.wait(10)
        return shop.step(context, "charge") if event else context.continue_as_new(1)

    engine.function(lambda event, context: context.invoke("chain", 0), name="caller")
    run, shop.broken = engine.start("caller"), {"charge"}
    actions.stop(ADMIN, run.id)
    engine.advance(30)

    shop.broken = set()
    engine.retry(run)
    assert run.result == "charge"
