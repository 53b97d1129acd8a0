"""Functions whose invocations share a sandbox. The input says how each behaves there."""

import ctypes
import logging
import os
import sys
import time

import psutil

from durable_admin import durable_function
from tests.faults import effects
from tests.faults.handlers import ONCE
from tests.support.product import alive


def _is_alive(pid):
    return psutil.pid_exists(pid) and alive(psutil.Process(pid))


@durable_function(isolation="thread")
def tenant(event, context):
    def hold():
        effects.write(context, "hold")
        effects.wait_at("end")
        print("printed by", context.lambda_context.log_stream_name, "for", event["does"])
        logging.getLogger("shop").warning(context.lambda_context.log_stream_name)

    def tick():
        effects.write(context, "tick")
        time.sleep(0.1)
        return effects.is_open("end")

    def misbehave():
        entry = effects.write(context, "misbehave", shared_one_lives=_is_alive(event["pid"]))
        if event["does"] == "crash":
            os._exit(7)
        if event["does"] == "exit" and entry["invocation"] == 1:
            sys.exit(3)
        if event["does"] == "hang" and entry["invocation"] == 1:
            time.sleep(3600)

    def hog():
        if effects.write(context, "hog")["invocation"] == 1:
            ctypes.PyDLL(None).pause()  # a call into C that keeps the GIL

    match event["does"]:
        case "hold":
            context.step(hold, name="hold")
        case "pay":
            context.step(hold, name="hold", config=ONCE)
        case "tick":
            while not context.step(tick, name="tick"):
                pass
        case "hog":
            context.step(hog)
        case "dawdle":  # outside any step, for longer than its timeout
            if effects.write(context, "dawdle")["invocation"] == 1:
                effects.wait_at("dawdled")
            context.step(lambda: None)
        case _:
            context.step(misbehave)
