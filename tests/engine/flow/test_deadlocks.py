"""Executions that would wait for each other's slots."""

from executions.engine.flow.slot_deadlocks import DEADLOCK
from executions.models import Execution
from tests.support.runs import Run


def declare(engine, name, max_per_key=None):
    """It waits a second, and then invokes the functions in its input's `path`, one inside the other."""

    def handler(event, context):
        context.wait(event.get("wait", 1))
        if not event["path"]:
            return "done"
        return context.invoke(event["path"][0], {"key": event["key"], "path": event["path"][1:]})

    keyed = {"concurrency_key": "key", "max_per_key": max_per_key} if max_per_key else {}
    engine.function(handler, name=name, **keyed)


def outcomes(engine, *starts):
    runs = [Run.start(function, {"key": "k", "path": list(path)}) for function, *path in starts]
    engine.advance(60)
    return sorted(run.status for run in runs)


def deadlocked():
    return Execution.objects.filter(error_type=DEADLOCK, invocations=0).count()


def test_a_child_that_needs_its_parents_only_slot_fails_and_the_queue_goes_on(engine):
    declare(engine, "a", 1)
    parent, behind = Run.start("a", {"key": "k", "path": ["a"]}), Run.start("a", {"key": "k", "path": []})
    engine.advance(60)
    assert "could never start" in parent.error["ErrorMessage"]
    assert (parent.children[0].error["ErrorType"], behind.result) == (DEADLOCK, "done")


def test_so_does_a_grandchild_through_a_function_with_no_key(engine):
    declare(engine, "a", 1)
    declare(engine, "b")
    assert (outcomes(engine, "aba"), deadlocked()) == (["FAILED"], 1)


def test_a_child_that_can_wait_for_a_slot_runs(engine):
    declare(engine, "a", 2)
    slow = Run.start("a", {"key": "k", "path": [], "wait": 30})
    assert (outcomes(engine, "aa"), slow.status) == (["SUCCEEDED"], "SUCCEEDED")


def test_of_two_parents_that_fill_the_slots_only_one_loses_its_child(engine):
    declare(engine, "a", 2)
    assert (outcomes(engine, "aa", "aa"), deadlocked()) == (["FAILED", "SUCCEEDED"], 1)


def test_of_two_functions_that_invoke_each_other_one_goes_on_and_so_does_a_bystander(engine):
    for name in "abc":
        declare(engine, name, 1)
    assert (outcomes(engine, "ca", "ab", "ba"), deadlocked()) == (["FAILED", "SUCCEEDED", "SUCCEEDED"], 1)
