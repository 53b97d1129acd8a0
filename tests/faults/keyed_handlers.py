"""A function with a concurrency key, whose steps write down when they run."""

import time

from durable_admin import durable_function
from tests.faults import effects


@durable_function(concurrency_key="tenant", max_per_key=2)
def keyed(event, context):
    def work(name):
        effects.write(context, name, tenant=event["tenant"])
        time.sleep(0.15)
        effects.write(context, f"{name} done", tenant=event["tenant"])

    context.step(lambda: work("first"), name="first")
    context.wait(1)
    context.step(lambda: work("second"), name="second")
