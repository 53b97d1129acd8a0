"""Small functions for the tests of single faults. Most stop at a gate, so that a test decides what happens when."""

import ctypes
import signal
import sys
import time

from aws_durable_execution_sdk_python.config import StepConfig, StepSemantics
from aws_durable_execution_sdk_python.retries import RetryPresets
from django.db import connection, transaction

from durable_admin import durable_function
from tests.faults import effects

ONCE = StepConfig(step_semantics=StepSemantics.AT_MOST_ONCE_PER_RETRY, retry_strategy=RetryPresets.none())


def effect(context, name, gate=None, config=None):
    def body():
        nonce = effects.write(context, name)["nonce"]
        if gate:
            effects.wait_at(gate)
        return nonce

    return context.step(body, name=name, config=config)


@durable_function
def quick(event, context):
    return effect(context, "quick")


@durable_function(timeout=5400)
def gated(event, context):
    config = ONCE if event.get("once") else None
    return [
        effect(context, "before", config=config),
        effect(context, "held", event.get("gate", "gate"), config),
        effect(context, "after", config=config),
    ]


@durable_function(max_concurrency=2)
def limited(event, context):
    def body():
        effects.write(context, "enter")
        effects.wait_at("gate")
        time.sleep(0.05)
        effects.write(context, "leave")

    context.step(body)


@durable_function
def sleeper(event, context):
    effect(context, "before")
    context.wait(event["seconds"])
    return effect(context, "after")


@durable_function
def asker(event, context):
    effect(context, "before")
    return context.wait_for_callback(lambda callback_id: effects.write(context, "asked", callback=callback_id))


@durable_function
def countdown(event, context):
    return 1 + context.invoke("countdown", {"n": event["n"] - 1}) if event["n"] else 0


@durable_function(timeout=3)
def unruly(event, context):
    """Misbehaves in its first invocation only."""

    def body():
        if effects.write(context, event["how"])["invocation"] > 1:
            return "behaved"
        if event["how"] == "hang":
            time.sleep(3600)
        ctypes.PyDLL(None).pause()  # a call into C that keeps the GIL
        return None

    return context.step(body)


@durable_function
def greedy(event, context):
    def body():
        hoard = []
        while len(hoard) < 60:
            hoard.append(b"x" * 10_000_000)
        time.sleep(3600)

    context.step(body)


@durable_function
def holds_the_gil(event, context):
    def body():
        effects.write(context, "holding")
        ctypes.PyDLL(None).sleep(event["seconds"])

    context.step(body)


@durable_function
def holds_a_transaction(event, context):
    def body():
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("UPDATE executions_installation SET demo_started = demo_started")
            effects.write(context, "holding")
            time.sleep(event["seconds"])

    context.step(body)


@durable_function
def freezes_in_a_checkpoint(event, context):
    """Its first invocation stops for good after writing an invoke's checkpoint, and before committing it."""
    store, children = sys.modules["executions.engine.store"], sys.modules["executions.engine.children"]
    write_locked = store.write_locked

    def needs_lock(*_):  # as an invoke of a function with an idempotency key does
        raise children.NeedsLock

    def write_and_freeze(change):
        write_locked(change)
        effects.write(context, "freezing", in_transaction=connection.in_atomic_block)
        signal.raise_signal(signal.SIGSTOP)

    if effects.write(context, "invoked")["invocation"] == 1:
        store.write_locked, children.start_child_unlocked = write_and_freeze, needs_lock
    return context.invoke("quick", {})
