import os

from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import Duration, StepConfig, StepSemantics
from aws_durable_execution_sdk_python.retries import RetryDecision, RetryPresets
from shared import NO_RETRY, TransientError, fail, flaky, give, retry_once, seconds


@durable_execution
def case_1_1(event, context):
    return context.step(give(f"Hello, {event}!"))


@durable_execution
def case_1_3(event, context):
    first = context.step(give("first"))
    return context.step(give(f"{first}_second"))


@durable_execution
def case_1_5(event, context):
    return context.step(give(None))


@durable_execution
def case_1_7(event, context):
    def greet(step):
        step.logger.info("Greeting step started for: %s", event)
        step.logger.info("Greeting step completed with: Hello, %s!", event)
        return f"Hello, {event}!"

    return context.step(greet)


@durable_execution
def case_1_9(event, context):
    value = context.step(give("cached_value"))
    context.wait(seconds(1))
    return value


@durable_execution
def case_1_11(event, context):
    return context.step(flaky("Operation succeeded"), config=StepConfig(retry_strategy=retry_once))


@durable_execution
def case_1_13(event, context):
    return context.step(flaky("done", failures=2))


@durable_execution
def case_1_15(event, context):
    def only_transient(error, attempt):
        return RetryDecision(isinstance(error, TransientError), seconds(1))

    return context.step(flaky("done"), config=StepConfig(retry_strategy=only_transient))


@durable_execution
def case_1_17(event, context):
    def crash(step):
        step.logger.info(event)
        os._exit(1)

    once = StepConfig(retry_strategy=RetryPresets.none(), step_semantics=StepSemantics.AT_MOST_ONCE_PER_RETRY)
    return context.step(crash, name="at_most_once_flaky_step", config=once)


@durable_execution
def case_1_19(event, context):
    return context.step(fail, config=NO_RETRY)


@durable_execution
def case_2_1(event, context):
    context.wait(seconds(2))


@durable_execution
def case_2_3(event, context):
    context.wait(seconds(2), name="wait-1")
    context.wait(seconds(2), name="wait-2")
    return {"completedWaits": 2}


@durable_execution
def case_2_5(event, context):
    context.wait(Duration.from_hours(1))
