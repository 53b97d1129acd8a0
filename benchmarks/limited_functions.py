"""The functions of benchmarks/step_limit.py. Each returns the times at which its steps began."""

import os
import time

from aws_durable_execution_sdk_python.config import MapConfig

from durable_admin import Limit, durable_function

RATE = int(os.environ.get("BENCHMARK_RATE", "100"))
PROVIDER = Limit("provider", rate=RATE)


@durable_function
def limited_steps(count, context):
    return [context.step(lambda: time.time(), limit=PROVIDER) for _ in range(count)]


@durable_function
def limited_map(count, context):
    def item(branch, value, index, items):
        return branch.step(lambda: time.time(), limit=PROVIDER)

    return context.map(range(count), item, config=MapConfig(max_concurrency=32)).get_results()
