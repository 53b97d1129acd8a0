"""Steps that are `async def` or return an awaitable."""

import asyncio
import sys
from functools import partial

import pytest
from aws_durable_execution_sdk_python import durable_step
from aws_durable_execution_sdk_python.config import Duration
from aws_durable_execution_sdk_python.waits import WaitForConditionConfig, WaitForConditionDecision
from django.contrib.auth.models import Group

from durable_admin import idempotent, step_token
from tests.support.engine import NO_RETRY


async def double(number):
    await asyncio.sleep(0)
    return number * 2


def test_every_form_of_step_is_awaited(engine):
    async def with_context(step):
        return step.attempt

    @durable_step
    async def prepared(step, number):
        return await double(number)

    class Request:
        def __await__(self):
            return double(4).__await__()

    async def submit(callback_id):
        submitted.append(callback_id)

    submitted = []
    once = WaitForConditionConfig(lambda state, attempt: WaitForConditionDecision(False, Duration(1)), 5)

    @engine.function
    def flow(event, context):
        steps = with_context, lambda: double(1), partial(double, 2), prepared(3), Request
        results = [*map(context.step, steps), context.wait_for_condition(double, once)]
        context.wait_for_callback(submit)
        return results

    run = engine.start("flow")
    assert submitted == run.callbacks
    engine.answer(run)
    assert run.result == [1, 2, 4, 6, 8, 10]


def test_one_connection_serves_steps_map_items_and_later_invocations(engine):
    class Client:
        streams, in_turn = None, asyncio.Lock()

        async def echo(self, reader, writer):
            while line := await reader.readline():
                writer.write(line)
            writer.close()

        async def ask(self, number):
            async with self.in_turn:
                if not self.streams:
                    self.server = await asyncio.start_server(self.echo, "127.0.0.1")
                    self.streams = await asyncio.open_connection(*self.server.sockets[0].getsockname())
                self.streams[1].write(b"%d\n" % number)
                return int(await self.streams[0].readline())

        async def close(self):
            self.streams[1].close()
            self.server.close()
            await self.streams[1].wait_closed()

    client, together = Client(), asyncio.Barrier(5)

    async def ask_together(number):
        await asyncio.wait_for(together.wait(), 30)
        return await client.ask(number)

    @engine.function
    def flow(event, context):
        first = context.step(lambda: client.ask(9))
        context.wait(1)
        batch = context.map(range(5), lambda item, n, *_: item.step(lambda: ask_together(n), config=NO_RETRY))
        context.step(client.close)
        return [first, *batch.get_results()]

    assert engine.complete("flow").result == [9, 0, 1, 2, 3, 4]


def test_the_token_the_logger_the_orm_and_idempotent_work_inside(engine):
    @idempotent(key="id", scope="enrol")
    async def enrol(event):
        return (await Group.objects.acreate(name=event["id"])).name

    async def work(step):
        step.logger.info("began")
        return [step_token(), await enrol({"id": "a"}), await enrol({"id": "a"})]

    @engine.function
    def flow(event, context):
        return context.map(range(2), lambda item, *_: item.step(work, "work", NO_RETRY)).get_results()

    run = engine.start("flow")
    (token, *names), (other_token, *other_names) = run.result
    assert (token != other_token, names + other_names, run.logs) == (True, ["a"] * 4, ["began"] * 2)


async def fails():
    raise ConnectionError("no route")


async def is_cancelled():
    (task := asyncio.ensure_future(asyncio.sleep(60))).cancel()
    await task


@pytest.mark.parametrize(("body", "kind"), [(fails, "ConnectionError"), (is_cancelled, "RuntimeError")])
def test_an_error_fails_the_attempt_with_its_traceback(engine, body, kind):
    engine.function(lambda event, context: context.step(body, "work", NO_RETRY), name="flow")
    error = engine.start("flow").operation("work").error
    assert (error["ErrorType"], body.__name__ in "".join(error["StackTrace"])) == (kind, True)


def test_an_exit_does_not_stop_the_loop_for_other_steps(engine):
    exits = [True]

    async def work():
        return sys.exit(3) if exits and exits.pop() else "done"

    engine.function(lambda event, context: context.step(work), name="flow")
    assert engine.complete("flow").result == "done"


def test_an_operation_inside_an_async_step_is_refused(engine):
    @engine.function
    def flow(event, context):
        async def work():
            context.wait(1)

        context.step(work)

    assert engine.start("flow").error["ErrorType"] == "Execution.NestedOperation"
