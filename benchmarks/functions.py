"""Our side of benchmarks/workloads.py, and the functions of benchmarks/scale.py."""

import time

from aws_durable_execution_sdk_python.config import MapConfig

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


@durable_function
def mapper(count, context):
    def item(branch, value, index, items):
        return branch.step(lambda: value)

    return context.map(range(count), item, config=MapConfig(max_concurrency=16)).success_count
