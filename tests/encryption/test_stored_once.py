import json

import pytest
from aws_durable_execution_sdk_python.config import Duration
from aws_durable_execution_sdk_python.waits import WaitForConditionConfig, WaitForConditionDecision
from django.db import connection

from executions.engine import expiry
from executions.engine.retrying.retry import Request
from executions.models import Event, Execution, Operation
from executions.models.payload_fields import IfShort
from executions.models.signal import Signal
from executions.retention import export
from executions.services import actions, signals
from tests.encryption.support import OLD
from tests.support.api import Api
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN, Run


def large(word):
    return f"<{word}>" + "é" * 300


def copies(word):
    """How many times the database holds `large(word)`."""
    with connection.cursor() as cursor:
        tables = [name for name in connection.introspection.table_names() if name.startswith("executions_")]
        rows = [row for table in tables for row in (cursor.execute(f"SELECT * FROM {table}"), cursor.fetchall())[1]]
    return sum(str(value).count(f"<{word}>") for row in rows for value in row)


def payloads_of(run, kind):
    return [json.loads(event.payload) for event in run.events if event.type == kind]


def test_results_of_steps_contexts_callbacks_signals_and_the_execution(engine):
    @engine.function
    def everything(event, context):
        inner = context.run_in_child_context(lambda child: child.step(lambda: large("step"), name="a"), name="b")
        answer = context.create_callback(name="c").result()
        signal = context.wait_for_signal("go")
        assert (inner, answer, signal.data) == (large("step"), large("answer"), large("signal"))
        return context.step(lambda: large("last"), name="d")

    run = engine.start("everything", large("input"))
    signals.send(ADMIN, run.id, "go", json.dumps(large("signal")))
    engine.answer(run, large("answer"))

    assert run.result == large("last")
    assert [copies(word) for word in ("input", "step", "answer", "signal", "last")] == [1] * 5
    assert payloads_of(run, "ContextSucceeded") == [large("step")]
    history = Api().all(f"/executions/{run.id}/history")
    assert [event["payload"] for event in history if event["payload"]][-2:] == [large("last")] * 2
    exported = json.loads("".join(export.stream(run.row)))
    assert json.loads(exported["signals"][0]["data"]) == large("signal")
    assert json.loads(exported["operations"][-1]["result"]) == json.loads(exported["result"]) == large("last")
    assert "result_event" not in exported["operations"][0]


def test_a_caller_and_its_child_can_each_be_deleted_first(engine):
    engine.function(lambda event, context: context.step(lambda: large("result")), name="child")
    engine.function(lambda event, context: context.invoke("child", large("input"), name="call"), name="caller")
    first, second = engine.complete("caller"), engine.complete("caller")
    assert (copies("input"), copies("result")) == (4, 4)

    (child,) = second.children
    expiry.remove([first.children[0].id, second.id])
    assert first.result == first.result_of("call") == child.result == large("result")


def test_the_history_keeps_every_poll_and_what_a_retry_discarded(engine):
    made = iter(["first", "second"])

    def decide(state, attempt):
        going_on = WaitForConditionDecision.continue_waiting(Duration.from_seconds(1))
        return going_on if attempt < 3 else WaitForConditionDecision.stop_polling()

    @engine.function
    def polls(event, context):
        config = WaitForConditionConfig(wait_strategy=decide, initial_state=large(0))
        context.wait_for_condition(lambda state, _: large(int(state[1]) + 1), config, name="poll")
        if context.step(lambda: large(next(made)), name="make") == large("first"):
            context.step(lambda: 1 / 0, config=NO_RETRY)

    run = engine.complete("polls")
    engine.retry(run, from_operation=run.operation("make").id)

    words = [1, 2, 3, "first", "second"]
    assert run.status == "SUCCEEDED"
    assert payloads_of(run, "StepSucceeded") == [large(word) for word in words]
    assert (run.result_of("poll"), run.result_of("make")) == (large(3), large("second"))
    assert [copies(word) for word in words] == [1] * 5


def test_a_result_that_came_after_a_stop_moves_to_the_history_at_the_retry(engine):
    @engine.function
    def stopped(event, context):
        return len(context.step(lambda: actions.stop(ADMIN, run.id) and large("late"), name="late"))

    run = Run.start("stopped")
    engine.settle()
    assert (run.result_of("late"), copies("late")) == (large("late"), 1)
    engine.retry(run)
    assert (run.result, payloads_of(run, "StepSucceeded"), copies("late")) == (len(large("late")), [large("late")], 1)


def test_a_signal_that_was_put_back_outlives_the_history_that_held_it(engine):
    waits = [True]

    @engine.function
    def chained(event, context):
        if event.get("next"):
            return context.wait_for_signal("go", "never").data if context.wait_for_signal("now") else None
        if context.step(lambda: waits.pop() if waits else False, name="choose"):
            context.wait_for_signal("go")
            raise ValueError
        return context.continue_as_new({"next": True})

    run = engine.start("chained")
    signals.send(ADMIN, run.id, "go", json.dumps(large("signal")))
    engine.settle()
    actions.retry(ADMIN, run.id, request=Request(from_operation=run.operation("choose").id))
    engine.settle()
    successor = Run(run.row.continued_as)
    expiry.remove([run.id])
    signals.send(ADMIN, successor.id, "now")
    engine.settle()
    assert successor.result == large("signal")


def test_rows_that_hold_their_own_result_are_read_as_they_are(engine):
    @engine.function
    def older(event, context):
        first = context.step(lambda: large("old"), name="a")
        context.wait_for_signal("go")
        return first[:4]

    run = engine.start("older")
    Operation.objects.filter(name="a").update(result=run.operation("a").result, result_event=None)
    signals.send(ADMIN, run.id, "go")
    engine.settle()
    assert (run.result, copies("old")) == ("<old", 2)


@pytest.mark.parametrize("listed", [(), (OLD,)])
def test_pages_read_only_the_short_payloads(engine, keys, listed):
    keys(*listed)
    engine.function(lambda event, context: context.wait_for_signal('a", "data": ').data, name="echo")
    for text in (json.dumps({"a": '😀, "id": ' * 9, "id": 1}, ensure_ascii=False), json.dumps("x" * 50_000)):
        run = engine.start("echo", json.loads(text))
        signals.send(ADMIN, run.id, 'a", "data": ', text, id='"}, "id": ' + str(len(text)))
        engine.settle()
        (read,) = Signal.objects.filter(execution_id=run.id).values_list(IfShort("data", 200), flat=True)
        (input,) = Event.objects.filter(execution_id=run.id, number=1).values_list(IfShort("payload", 400), flat=True)
        assert Signal.objects.get(execution_id=run.id).data == text
        if len(text) < 200:
            assert (read, json.loads(input)) == (text, json.loads(text))
        else:
            assert 200 < len(read) < 20_000
            assert 400 < len(input) < 20_000
    assert Execution.objects.filter(status="SUCCEEDED").count() == 2
