"""Invocations side by side in one process: what one of them does is never put down to another."""

import asyncio
import contextvars
import io
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from durable_admin import idempotent
from executions import invoking
from executions.formats.json_logs import JsonFormatter
from executions.models import IdempotencyKey
from executions.worker.whole_lines import WholeLines
from tests.support.engine import NO_RETRY
from tests.support.runs import Run


@pytest.fixture
def shared_process(monkeypatch):
    monkeypatch.setattr(invoking, "is_shared", True)


@idempotent(key="id")
def send(message):
    return json.loads(JsonFormatter().format(logging.makeLogRecord({})))["execution_id"]


def side_by_side(engine, count):
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(engine.invoke, [engine.claim() for _ in range(count)]))


def test_keys_and_log_lines_belong_to_the_execution_that_made_them(engine, shared_process):
    both = threading.Barrier(2, timeout=60)

    @engine.function(isolation="thread")
    def sender(name, context):
        def at(place):
            both.wait()
            return send({"id": f"{name} {place}"})

        async def in_a_coroutine():
            return await asyncio.to_thread(at, "coroutine")

        def on_its_own_thread():
            with ThreadPoolExecutor() as pool:
                return pool.submit(contextvars.copy_context().run, at, "thread").result()

        def in_a_branch(branch, *_):
            return branch.map([1], lambda inner, *_: inner.step(lambda: at("branch"))).get_results()[0]

        (branch,) = context.map([1], in_a_branch).get_results()
        steps = [context.step(lambda: at("step")), context.step(in_a_coroutine), context.step(on_its_own_thread)]
        return [at("handler"), branch, *steps]

    runs = {name: Run.start("sender", name) for name in "ab"}
    side_by_side(engine, 2)

    for name, run in runs.items():
        assert run.result == [str(run.id)] * 5
        assert [row.execution_id for row in IdempotencyKey.objects.filter(key__contains=f"{name} ")] == [run.id] * 5


def test_idempotent_raises_on_a_thread_whose_execution_is_unknown(engine):
    kept = []

    @engine.function(isolation="thread")
    def careless(event, context):
        kept.append(contextvars.copy_context())
        with ThreadPoolExecutor() as pool:
            context.step(lambda: pool.submit(send, {"id": 1}).result(), config=NO_RETRY)

    assert "a thread whose execution is unknown" in engine.complete("careless").error["ErrorMessage"]
    with invoking.as_if_shared(), pytest.raises(invoking.UnknownExecution):
        kept[0].run(send, {"id": 2})
    assert not IdempotencyKey.objects.exists()


def test_a_dry_replay_does_not_reach_a_neighbour(engine, shared_process):
    @engine.function(isolation="thread")
    def live(event, context):
        return context.step(lambda: send({"id": 1}))

    run = Run.start("live")
    with invoking.scope(None, end_dry_replay=pytest.fail):
        side_by_side(engine, 1)
    assert run.result == str(run.id)


def test_each_failure_keeps_its_own_stack_trace(engine, shared_process):
    both = threading.Barrier(2, timeout=60)

    def fail_in_a():
        raise ValueError

    def fail_in_b():
        raise ValueError

    @engine.function(isolation="thread")
    def failing(name, context):
        stop = context.state.stop_checkpointing
        context.state.stop_checkpointing = lambda: (both.wait(), stop())  # both fail before either's end is read
        (fail_in_a if name == "a" else fail_in_b)()

    runs = {name: Run.start("failing", name) for name in "ab"}
    side_by_side(engine, 2)
    for name, run in runs.items():
        assert f"in fail_in_{name}" in "".join(run.error["StackTrace"])


def test_printed_lines_do_not_mix_and_none_is_lost():
    output = WholeLines(written := io.StringIO())
    print("one", end=" ", file=output)
    other = threading.Thread(target=print, args=["other\nunfinished"], kwargs={"end": "", "file": output})
    other.start()
    other.join()
    print("line\nlast", end="", file=output, flush=True)
    assert sorted(written.getvalue().split("\n")) == ["", "last", "one line", "other", "unfinished"]
