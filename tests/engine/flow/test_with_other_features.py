"""Where concurrency keys, priority, limits, schedules and undo meet."""

from durable_admin import Limit
from executions.engine.flow import priorities
from executions.models import Execution
from executions.services import actions
from executions.services.bulk import function_pause
from tests.schedules.world import World
from tests.support.api import Api
from tests.support.runs import ADMIN


def test_a_childs_inherited_priority_orders_its_wait_for_a_limit(engine):
    limit, calls = Limit("model", rate=1, per=600), []
    engine.function(lambda event, context: context.step(lambda: calls.append(event), limit=limit), name="call")
    engine.function(lambda event, context: context.invoke("call", event), name="parent")
    runs = {name: engine.start("parent", name, priority=5 * (name == "urgent")) for name in ("a", "b", "c", "urgent")}
    priorities.change(runs["c"].id, 3)
    engine.advance(3600)
    assert calls == ["a", "urgent", "c", "b"]


def test_the_undos_of_a_retry_that_is_cancelled_in_the_queue_wait_for_a_slot(engine):
    log = []

    @engine.function(concurrency_key="tenant", max_per_key=1, execution_timeout=600)
    def book(event, context):
        context.step(lambda: log.append(event["name"]), undo=lambda _: log.append(f"undo {event['name']}"))
        context.wait_for_signal("done")

    first = engine.start("book", {"tenant": 1, "name": "a"})
    actions.stop(ADMIN, first.id)
    second = engine.start("book", {"tenant": 1, "name": "b"})
    actions.retry(ADMIN, first.id)
    actions.cancel(ADMIN, first.id)
    engine.advance(300)
    assert (log, first.status) == (["a", "b"], "RUNNING")

    actions.cancel(ADMIN, second.id)
    engine.advance(5)
    assert (log, first.status, second.status) == (["a", "b", "undo b", "undo a"], "STOPPED", "STOPPED")


def test_a_signal_that_cancels_reaches_a_queued_execution_and_others_wait_in_its_mailbox(engine):
    @engine.function(concurrency_key="tenant", max_per_key=1, cancel_on=["gone"])
    def job(event, context):
        return context.wait_for_signal("go").data

    first, second, third = (engine.start("job", {"tenant": 1}) for _ in range(3))
    api = Api()
    api.post(f"/executions/{third.id}/signals", {"signal": "go", "data": 3})
    api.post(f"/executions/{second.id}/signals", {"signal": "gone"})
    engine.settle()
    assert (second.status, second.row.invocations, third.row.invocations) == ("STOPPED", 0, 0)
    api.post(f"/executions/{first.id}/signals", {"signal": "go", "data": 1})
    engine.settle()
    assert (first.result, third.result) == (1, 3)


def test_a_run_that_is_queued_or_held_by_its_functions_pause_is_still_going(engine, imports):
    world = World(engine)
    imports.declare(max_per_key=1, execution_timeout=86400)
    imports.start("holder")
    world.make(function="import", input='{"tenant": "acme", "name": "tick"}')
    function_pause.pause_function(ADMIN, "report")
    world.make(function="report")
    world.passes(hours=2)
    assert world.outcomes == [("01:00", "STARTED")] * 2 + [("02:00", "SKIPPED")] * 2
    assert (imports.begun, Execution.objects.get(function="report").status) == (["holder"], "PAUSED")
