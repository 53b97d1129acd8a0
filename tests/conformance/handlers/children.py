from contextlib import suppress

from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import StepConfig
from shared import NO_RETRY, fail, flaky, give, one_step, retry_once, seconds


@durable_execution
def case_3_1(event, context):
    return context.run_in_child_context(one_step(event))


@durable_execution
def case_3_3(event, context):
    return context.run_in_child_context(lambda child: child.step(give(child.step(give(event)))), name="two-steps")


@durable_execution
def case_3_5(event, context):
    with suppress(Exception):
        context.run_in_child_context(lambda child: child.step(fail, config=NO_RETRY))
    return context.step(give(event))


@durable_execution
def case_3_7(event, context):
    config = StepConfig(retry_strategy=retry_once)
    return context.run_in_child_context(lambda child: child.step(flaky(event), config=config), name="retrying")


@durable_execution
def case_3_9(event, context):
    value = context.run_in_child_context(one_step(event))
    context.wait(seconds(1))
    return value


@durable_execution
def case_3_11(event, context):
    def build(child):
        child.logger.info(event)
        return child.step(give("x")) * 300_000

    large = context.run_in_child_context(build, name="large")
    context.wait(seconds(1))
    return len(large)


@durable_execution
def case_3_13(event, context):
    context.run_in_child_context(lambda child: child.wait(seconds(1)) or event, name="waiting")
    return context.step(give(event))


@durable_execution
def case_3_15(event, context):
    return context.run_in_child_context(fail, name="failing")


@durable_execution
def case_3_17(event, context):
    value = context.run_in_child_context(lambda child: child.logger.info(event) or event, name="logging")
    context.wait(seconds(1))
    return value
