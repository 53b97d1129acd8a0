import pytest

from executions.auth.principal import Principal
from executions.errors import CANCELLED
from executions.models import AuditEntry
from executions.services import actions
from tests.support.runs import ADMIN


@pytest.fixture
def family(engine, shop):
    """`level` holds something at each depth, and the deepest one waits."""

    @engine.function
    def level(event, context):
        shop.hold(context, f"level {event}")
        return context.invoke("level", event + 1) if event < 3 else context.wait(7200)

    @engine.function(execution_timeout=3600)
    def top(event, context):
        context.invoke("quick", {})
        shop.hold(context, "top")
        context.invoke("level", 2)

    engine.function(lambda event, context: shop.hold(context, "quick"), name="quick")


@pytest.mark.parametrize("how", ["cancel", "timeout"])
def test_children_are_undone_first_and_those_that_succeeded_stay_done(engine, shop, family, how):
    run = engine.start("top")
    shop.cancel(run) if how == "cancel" else engine.advance(3601)

    assert shop.released == ["level 3", "level 2", "top"]
    assert [child.row.error_type for child in run.children] == ["", CANCELLED]
    assert run.row.ended
    assert AuditEntry.objects.filter(action="cancel").count() == (3 if how == "cancel" else 0)


def test_a_caller_without_undos_waits_for_its_childrens(engine, shop, family):
    engine.function(lambda event, context: context.invoke("level", 3), name="plain")
    run = engine.start("plain")

    assert actions.cancel(ADMIN, run.id).status == "RUNNING"
    engine.settle()
    assert (run.status, shop.released, run.row.invocations) == ("STOPPED", ["level 3"], 1)


def test_a_family_without_undos_ends_at_once(engine):
    engine.function(lambda n, context: context.invoke("chain", n - 1) if n else context.wait(60), name="chain")
    run = engine.start("chain", 3)
    assert actions.cancel(ADMIN, run.id).status == "STOPPED"
    assert run.children[0].children[0].status == "STOPPED"


def test_a_cancelled_child_fails_its_caller_which_is_undone(engine, shop, family):
    run = engine.start("level", 2)
    shop.cancel(run.children[0])
    assert (run.status, shop.released) == ("FAILED", ["level 3", "level 2"])


def test_a_shared_child_is_cancelled_with_its_last_caller(engine, shop):
    @engine.function(idempotency_key="order")
    def shared(event, context):
        shop.hold(context, "stock")
        context.wait(7200)

    engine.function(lambda event, context: context.invoke("shared", {"order": 1}), name="caller")
    first, second = engine.start("caller"), engine.start("caller")

    assert actions.preview_cancel(ADMIN, first.id).left_running == 1
    shop.cancel(first)
    assert (first.status, first.children[0].status, shop.released) == ("STOPPED", "RUNNING", [])
    shop.cancel(second)
    assert (second.status, first.children[0].status, shop.released) == ("STOPPED", "STOPPED", ["stock"])


def test_a_child_outside_the_operators_functions_keeps_running(engine, shop, family):
    run, narrowed = engine.start("top"), Principal("narrow", "operator", frozenset({"top"}))
    plan = actions.preview_cancel(narrowed, run.id)
    assert (plan.children, plan.left_running) == ([], 1)

    actions.cancel(narrowed, run.id)
    engine.settle()
    assert (run.status, run.children[1].status, shop.released) == ("STOPPED", "RUNNING", ["top"])
