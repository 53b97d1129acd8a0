"""Waiting in place gives the result that a replay would, and needs little more memory or time."""

import io

from aws_durable_execution_sdk_python.config import Duration, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision

from executions.engine import control
from executions.handlers.sdk import in_place
from executions.models import Function
from tests.support.runs import Run
from tests.support.waiting import eventually


def test_a_steps_next_attempt_does_not_get_the_stream_that_the_last_one_used_up(engine, worker, costly):
    config = StepConfig(retry_strategy=lambda error, attempt: RetryDecision.retry(Duration(200)))

    @engine.function
    def flow(event, context):
        document = io.StringIO("the whole text")

        def upload(step):
            sent = document.read()
            if step.attempt == 1:
                raise ConnectionError
            return sent

        return context.step(upload, config=config)

    worker()
    run = Run.start("flow")
    eventually(lambda: run.row.waiting_for == "retry")
    control.wake(run.id)
    assert run.ended().result == "the whole text"


def test_a_handlers_open_cursor_outlasts_a_wait(engine, worker, costly):
    engine.function(lambda event, context: event, name="echo")

    @engine.function
    def flow(event, context):
        names = Function.objects.order_by("name").values_list("name", flat=True)
        return [context.invoke("echo", name) for name in names.iterator(chunk_size=1)]

    worker()
    run = Run.start("flow").ended()
    assert (run.status, run.row.error_message) == ("SUCCEEDED", "")
    assert run.result == ["echo", "flow"]


def test_it_suspends_to_drop_the_results_inside_finished_contexts(engine, worker, costly, monkeypatch):
    monkeypatch.setattr(in_place, "MOST_NESTED_CHARS", 2500)
    engine.function(lambda event, context: "x" * 1000, name="page")

    @engine.function
    def flow(event, context):
        return [context.run_in_child_context(lambda child: len(child.invoke("page", {}))) for _ in range(6)]

    worker()
    run = Run.start("flow").ended()
    assert run.result == [1000] * 6
    assert 1 < run.row.invocations < 6
