"""The functions that the fault suite runs. Between them they use every kind of operation and of isolation.

Each run of a step writes a fresh nonce to the ledger and returns it, and later steps write down the nonces that they
were handed. So the ledger alone shows which run's result the execution went on with.
"""

import json
import time

from aws_durable_execution_sdk_python import config as sdk
from aws_durable_execution_sdk_python.exceptions import CallbackError, SuspendExecution
from aws_durable_execution_sdk_python.retries import RetryDecision
from aws_durable_execution_sdk_python.waits import WaitForConditionConfig, WaitForConditionDecision

from durable_admin import durable_function, register
from executions.handlers import step_scope
from tests.faults import effects, sabotage

sabotage.apply()

SECOND = sdk.Duration.from_seconds(1)
AT_MOST_ONCE = sdk.StepConfig(
    step_semantics=sdk.StepSemantics.AT_MOST_ONCE_PER_RETRY,
    retry_strategy=lambda error, attempts: RetryDecision.retry(SECOND),
)


def isolated_and_shared(**options):
    """Registers the function, and again as NAME-shared."""

    def declare(function):
        durable_function(function, name=f"{function.__name__}-shared", isolation="thread", **options)
        return durable_function(function, **options)

    return declare


def of_the_same_kind(name, context):
    return f"{name}-shared" if context.lambda_context.function_name.endswith("-shared") else name


class Work:
    def __init__(self, event, context):
        self.event, self.root = event, context

    def step(self, context, name, saw=(), *, once=False, seconds=0.03):
        """Returns {name: nonce}, together with what it `saw`."""

        def body(step):
            slow = effects.is_open("slow")
            entry = effects.write(self.root, name, attempt=step.attempt, once=once, saw=dict(saw), slow=slow)
            if self.event.get("gated") == name:
                effects.wait_at(f"{name}-{min(entry['invocation'], 2)}")
            time.sleep(0.7 if slow else seconds)
            if once and step.attempt == 1 and self.event["n"] % 3 == 0:
                raise ConnectionError("The gateway did not answer.")
            return entry["nonce"]

        try:
            return dict(saw) | {name: context.step(body, name=name, config=AT_MOST_ONCE if once else None)}
        finally:
            if self.event.get("gated") == name:
                effects.write(self.root, f"reported {name}")

    def ask(self, context):
        """The answer, or None if it timed out."""
        timeout = self.event.get("timeout", 0)

        def submit(callback_id):
            effects.write(self.root, "ask submitter", callback=callback_id, timeout=timeout)

        config = sdk.WaitForCallbackConfig(timeout=sdk.Duration.from_seconds(timeout))
        try:
            return json.loads(context.wait_for_callback(submit, name="ask", config=config))
        except CallbackError:
            return None
        except SuspendExecution:
            if "gated" in self.event:
                effects.write(self.root, "suspended ask")
            raise


@isolated_and_shared()
def order(event, context):
    work = Work(event, context)
    seen = work.step(context, "reserve")
    seen = work.step(context, "charge", seen, once=True, seconds=0.1)
    context.wait(1)
    answer = work.ask(context)
    return {"value": event["n"] * 2, "seen": work.step(context, "ship", seen), "answer": answer}


@isolated_and_shared()
def batch(event, context):
    work = Work(event, context)

    def pack(branch, item, index, items):
        return work.step(branch, f"pack {index}", once=index == 0), item

    def pack_all(child):
        packed = child.map([event["n"], 1, 2, 3], pack, config=sdk.MapConfig(max_concurrency=2))
        packed.throw_if_error()
        return packed.get_results()

    def poll_twice(polls, attempt):
        return (
            WaitForConditionDecision.continue_waiting(SECOND) if polls < 2 else WaitForConditionDecision.stop_polling()
        )

    packed = context.run_in_child_context(pack_all, name="packing")
    polls = context.wait_for_condition(lambda polls, _: polls + 1, WaitForConditionConfig(poll_twice, initial_state=0))
    cost = context.invoke(of_the_same_kind("parcel", context), {"n": event["n"]}, name="send")["value"]
    seen = {name: nonce for nonces, _ in packed for name, nonce in nonces.items()}
    return {"value": sum(item for _, item in packed) + polls + cost, "seen": work.step(context, "label", seen)}


@isolated_and_shared(max_concurrency=3)
def parcel(event, context):
    seen = Work(event, context).step(context, "book", once=True)
    return {"value": context.invoke(of_the_same_kind("rate", context), event), "seen": seen}


register(lambda event, context: event["n"] * 10, name="rate", durable=False)
register(lambda event, context: event["n"] * 10, name="rate-shared", durable=False, isolation="thread")


@isolated_and_shared()
def race(event, context):
    """Its callback is answered while the other branch runs a step, after which that one sleeps for an hour."""
    work = Work(event, context)

    def remind(branch):
        work.step(branch, "remind", seconds=0.25)
        branch.wait(3600)

    first = sdk.ParallelConfig(completion_config=sdk.CompletionConfig.first_successful())
    (answer,) = context.parallel([work.ask, remind], config=first).get_results()
    return {"value": -event["n"], "seen": work.step(context, "close"), "answer": answer}


@isolated_and_shared()
def trip(event, context):
    """Every other one is overbooked, and so undone, until it has booked afresh."""
    work = Work(event, context)

    def hold(branch, name):
        def take(step):
            time.sleep(0.03)
            return effects.write(context, name, attempt=step.attempt, once=False, saw={})["nonce"]

        def release(nonce):
            effects.write(context, f"undo {name}", released=nonce)
            time.sleep(0.05)

        return {name: branch.step(take, name=name, undo=release)}

    seen = hold(context, "hold seat")
    bookings = context.step(lambda: step_scope.current.get().generation, name="count", undo=lambda: None)
    for room in context.map("ab", lambda branch, item, *_: hold(branch, f"hold room {item}")).get_results():
        seen |= room
    context.wait(1)
    if event["n"] % 2 and not bookings:
        raise ValueError("Overbooked")
    return {"value": event["n"] * 3, "seen": seen | work.step(context, "ticket")}


@isolated_and_shared(execution_timeout=3)
def hurried(event, context):
    """It ends at about the moment of its deadline."""
    work = Work(event, context)
    seen = work.step(context, "begin", once=True)
    context.wait(2)
    return {"value": event["n"] + 1, "seen": work.step(context, "end", seen, seconds=event["n"] % 4 * 0.2)}
