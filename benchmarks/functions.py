"""Our side of benchmarks/workloads.py."""

import resource
import time

import psutil
from aws_durable_execution_sdk_python.config import MapConfig

from benchmarks.workloads import large_text
from durable_admin import durable_function


@durable_function
def steps(count, context):
    return [context.step(lambda: time.time()) for _ in range(count)]


@durable_function
def signalled(event, context):
    context.create_callback().result()
    return context.step(lambda: time.time())


@durable_function
def sleeper(seconds, context):
    context.wait(seconds)
    return context.step(lambda: time.time())


def slow_call():
    time.sleep(1)
    return 1


def slow(count, context):
    return sum(context.step(lambda: slow_call()) for _ in range(count))


durable_function(slow)
durable_function(slow, name="slow-on-threads", isolation="thread")


@durable_function
def child(number, context):
    return number


@durable_function
def loop(count, context):
    return sum(context.invoke("child", number) for number in range(count))


@durable_function
def fan_out(count, context):
    def item(branch, number, index, numbers):
        return branch.invoke("child", number)

    return sum(context.map(range(count), item, config=MapConfig(max_concurrency=50)).get_results())


@durable_function
def large_results(count, context):
    return sum(len(context.step(lambda: large_text())) for _ in range(count))


def mapper(count, context):
    """Returns the seconds that the map took, and the megabytes that its sandbox grew by at the peak."""

    def item(branch, value, index, items):
        return branch.step(lambda: value)

    began, before = time.perf_counter(), psutil.Process().memory_info().rss
    assert context.map(range(count), item, config=MapConfig(max_concurrency=16)).success_count == count
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return time.perf_counter() - began, (peak - before) / 2**20


# A name each, so that each size has a fresh sandbox.
for size in (1_000, 10_000):
    durable_function(mapper, name=f"map-{size}")
