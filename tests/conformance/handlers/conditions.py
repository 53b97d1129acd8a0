from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.waits import WaitForConditionConfig, WaitForConditionDecision
from shared import Codec, fail, seconds


def poll(context, check, initial, done, name=None, delay=1, serdes=None):
    def strategy(state, attempt):
        return WaitForConditionDecision(should_continue=not done(state), delay=seconds(delay))

    return context.wait_for_condition(
        lambda state, _: check(state), WaitForConditionConfig(strategy, initial, serdes), name
    )


def count(context, start, threshold, **options):
    return poll(context, lambda state: state + 1, start, lambda state: state >= threshold, **options)


@durable_execution
def case_6_1(event, context):
    return count(context, 0, event)


@durable_execution
def case_6_3(event, context):
    return count(context, 0, event, name="poll-status")


@durable_execution
def case_6_5(event, context):
    return count(context, 0, event, delay=2)


@durable_execution
def case_6_7(event, context):
    return poll(context, fail, 0, bool)


@durable_execution
def case_6_9(event, context):
    def check(state):
        attempts = state["attempts"] + 1
        return {"status": "DONE" if attempts >= 2 else "PENDING", "attempts": attempts}

    return poll(context, check, {"status": "PENDING", "attempts": 0}, lambda state: state["status"] == "DONE")


@durable_execution
def case_6_11(event, context):
    tagged = Codec(lambda state: f"STATE:{state}", lambda text: text.removeprefix("STATE:"))
    return poll(context, lambda state: state + "x", "", lambda state: len(state) >= 2, serdes=tagged)


@durable_execution
def case_6_13(event, context):
    return count(context, count(context, 0, 2), 4)
