import pytest

from executions.errors import Invalid
from executions.functions.registry import FunctionError
from executions.models import AuditEntry
from tests.support.api import Api
from tests.support.browser import signed_in
from tests.support.dialogs import submit
from tests.support.runs import Run


def test_ready_executions_go_by_priority_and_then_by_age(engine):
    order = []
    engine.function(lambda event, context: order.append(event), name="job", priority=2)
    for name, priority in {"low": -1, "plain": None, "urgent": 10, "later": 2, "zero": 0}.items():
        Run.start("job", name, priority=priority)
    engine.settle()
    assert order == ["urgent", "plain", "later", "zero", "low"]


@pytest.mark.parametrize(("parent", "declared", "child"), [(7, 0, 7), (-3, 0, -3), (0, -2, -2), (7, 2, 7), (1, 5, 5)])
def test_a_child_inherits_the_priority_unless_its_function_has_a_higher_one(engine, parent, declared, child):
    engine.function(lambda event, context: None, name="child", priority=declared)
    engine.function(lambda event, context: context.invoke("child", {}), name="parent")
    assert engine.start("parent", priority=parent).children[0].row.priority == child


@pytest.mark.parametrize("priority", [True, 1.5, "high", 10**12])
def test_a_priority_that_is_not_a_whole_number_in_range_is_refused(engine, priority):
    with pytest.raises(FunctionError, match="priority must be a whole number"):
        engine.function(lambda event, context: None, name="job", priority=priority)
    engine.function(lambda event, context: None, name="job")
    with pytest.raises(Invalid, match="priority must be a whole number"):
        Run.start("job", priority=priority)


@pytest.fixture
def parent(engine):
    engine.function(lambda event, context: context.wait(60), name="child")
    engine.function(lambda event, context: context.invoke("child", {}), name="parent")
    return engine.start("parent")


def test_the_api_changes_it_for_the_children_within_reach_too_and_audits_each(engine, parent):
    path, (child,) = f"/executions/{parent.id}/priority", parent.children
    assert Api("operator", "narrow", functions=["parent"]).post(path, {"priority": 3}).data["priority"] == 3
    assert child.row.priority == 0

    api = Api("operator")
    assert api.post(path, {"priority": 9, "reason": "month end"}).status_code == 200
    assert child.row.priority == 9
    entries = AuditEntry.objects.filter(action="set_priority", reason="month end")
    assert {entry.execution_id: entry.details for entry in entries} == {
        parent.id: {"from": 3, "to": 9},
        child.id: {"to": 9, "through": str(parent.id)},
    }
    engine.run(parent.id)
    assert api.post(path, {"priority": 1}).status_code == 409


def test_the_dialog_changes_it_unless_someone_else_has_meanwhile(parent):
    client, path = signed_in("operator"), f"/executions/{parent.id}/priority/"
    stale = client.get(path)
    assert "Give the priority as a whole number" in submit(client, client.get(path), priority="high").text
    assert submit(client, client.get(path), priority=" +1,000 ").status_code == 302
    assert "changed after you opened it" in submit(client, stale, priority="5").text
    assert parent.row.priority == 1000
