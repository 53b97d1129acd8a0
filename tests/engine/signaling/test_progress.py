import pytest
from aws_durable_execution_sdk_python.config import MapConfig, NestingType

from executions.engine.checkpoints.invocation import Invocation
from tests.support.api import Api
from tests.support.runs import Run
from tests.support.waiting import eventually


@pytest.fixture
def accepted(monkeypatch):
    """Every value that was let through to be written."""
    values, original = [], Invocation.set_progress
    monkeypatch.setattr(Invocation, "set_progress", lambda self, text: (values.append(text), original(self, text))[1])
    return values


def test_it_shows_while_a_step_runs_and_adds_no_operation(engine):
    @engine.function
    def importing(event, context):
        def work():
            for done in range(1, 501):
                context.set_progress({"done": done, "total": 1000})
            eventually(lambda: "500" in (run.row.progress or ""))

        context.step(work, name="work")
        context.set_progress("finished")

    run, api = Run.start("importing"), Api()
    assert api.get(f"/executions/{run.id}").data["progress"] is None
    engine.settle()

    assert (run.status, len(run.operations)) == ("SUCCEEDED", 1)
    assert run.row.checkpoints < 250
    assert api.get(f"/executions/{run.id}").data["progress"] == "finished"
    assert Api("viewer", sees_data=False).get(f"/executions/{run.id}").data["progress"] is None


def test_replay_puts_back_no_older_value(engine, accepted):
    @engine.function
    def staged(event, context):
        context.set_progress(1)
        context.step(lambda: context.set_progress(2), name="inside")
        context.wait(10)
        callback = context.create_callback()
        context.step(lambda: None, name="ask")
        context.set_progress(3)
        callback.result()
        context.set_progress(4)
        context.wait(10)

    run = engine.start("staged")
    engine.advance(11)
    engine.answer(run)
    engine.advance(11)

    assert (run.status, run.row.progress) == ("SUCCEEDED", "4")
    assert (accepted, set(accepted)) == (sorted(accepted), set("1234"))


def test_nor_does_a_finished_item_of_a_flat_map(engine, accepted):
    @engine.function
    def flat(event, context):
        def item(inner, seconds, *_):
            inner.wait(seconds)
            context.set_progress(seconds)

        context.map([100, 300, 200], item, config=MapConfig(nesting_type=NestingType.FLAT))

    engine.complete("flat")

    assert accepted == ["100", "200", "300"]


def test_a_large_value_is_refused(engine):
    engine.function(lambda event, context: context.set_progress("x" * 5000), name="wordy")

    assert "the limit is 4,096" in engine.start("wordy").error["ErrorMessage"]
