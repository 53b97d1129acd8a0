import json
import os

from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import InvokeConfig
from shared import Codec, fail, give, seconds

ECHO, FAILING = os.environ["ECHO"], os.environ["FAILING"]

echo = durable_execution(lambda event, context: event)
failing = durable_execution(fail)


@durable_execution
def case_5_1(event, context):
    return context.invoke(ECHO, event)


case_5_3 = case_5_1


@durable_execution
def case_5_5(event, context):
    return context.invoke(FAILING, event)


@durable_execution
def case_5_7(event, context):
    return len(context.invoke(ECHO, "x" * 1_000_000))


@durable_execution
def case_5_9(event, context):
    value = context.invoke(ECHO, event)
    context.wait(seconds(1))
    return value


@durable_execution
def case_5_11(event, context):
    return context.invoke(ECHO, context.step(give("prepared")))


@durable_execution
def case_5_13(event, context):
    return context.run_in_child_context(lambda child: child.invoke(ECHO, event))


@durable_execution
def case_5_15(event, context):
    return context.invoke(ECHO, event, config=InvokeConfig(serdes_payload=Codec(lambda sent: json.dumps(sent).upper())))
