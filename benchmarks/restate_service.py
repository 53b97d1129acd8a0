"""Restate's side of benchmarks/workloads.py. The argument is the port to serve on."""

import asyncio
import sys
import time

import restate

from benchmarks.workloads import large_text

service = restate.Service("bench")


async def now():
    return time.time()


async def slow_call():
    await asyncio.sleep(1)
    return 1


async def large():
    return large_text()


@service.handler()
async def steps(context: restate.Context, count: int) -> list:
    return [await context.run_typed("now", now) for _ in range(count)]


@service.handler()
async def slow(context: restate.Context, count: int) -> int:
    return sum([await context.run_typed("call", slow_call) for _ in range(count)])


@service.handler()
async def child(context: restate.Context, number: int) -> int:
    return number


@service.handler()
async def loop(context: restate.Context, count: int) -> int:
    return sum([await context.service_call(child, number) for number in range(count)])


@service.handler()
async def fan_out(context: restate.Context, count: int) -> int:
    calls = [context.service_call(child, number) for number in range(count)]
    return sum([await call for call in calls])


@service.handler()
async def large_results(context: restate.Context, count: int) -> int:
    return sum([len(await context.run_typed("large", large)) for _ in range(count)])


if __name__ == "__main__":
    asyncio.run(restate.serve(restate.app([service]), host="127.0.0.1", port=int(sys.argv[1])))
