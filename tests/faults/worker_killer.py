"""A function that takes its worker down, and slow neighbours for it."""

import os
import time

import psutil

from durable_admin import durable_function, register


@durable_function
def culprit(event, context):
    fork_server = psutil.Process(os.getsid(0))

    def kill_the_worker():
        fork_server.parent().kill()
        time.sleep(60)

    context.step(kill_the_worker, name="take down")


@durable_function
def neighbour(event, context):
    return context.step(lambda: time.sleep(3) or "done")


register(lambda event, context: time.sleep(60), name="plain_neighbour", durable=False)
