"""Limited steps that note on disk when they begin and end, where no fault can take it back."""

import json
import os
import time

from durable_admin import Limit, durable_function

RATE, CONCURRENCY = 8, 3
PROVIDER = Limit("provider", rate=RATE, concurrency=CONCURRENCY)


def note(what, call):
    with open(os.environ["CALLS"], "a") as calls:
        calls.write(json.dumps({"what": what, "call": call, "pid": os.getpid(), "at": time.time()}) + "\n")


def call_provider(seconds):
    note("began", call := os.urandom(8).hex())
    time.sleep(seconds)
    note("ended", call)


@durable_function
def one_call(seconds, context):
    context.step(lambda: call_provider(seconds), limit=PROVIDER)


@durable_function
def many_calls(seconds, context):
    context.map(range(5), lambda item, *_: item.step(lambda: call_provider(seconds), limit=PROVIDER)).throw_if_error()
