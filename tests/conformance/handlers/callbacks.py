import json
from datetime import datetime

from aws_durable_execution_sdk_python import durable_execution
from aws_durable_execution_sdk_python.config import CallbackConfig, WaitForCallbackConfig
from aws_durable_execution_sdk_python.exceptions import CallbackError
from shared import Codec, fail, give, retry_once, seconds

submit = give(None)


@durable_execution
def case_4_1(event, context):
    return context.create_callback(event).result()


@durable_execution
def case_4_3(event, context):
    return context.create_callback(event, CallbackConfig(timeout=seconds(5))).result()


@durable_execution
def case_4_5(event, context):
    return context.create_callback(event, CallbackConfig(heartbeat_timeout=seconds(10))).result()


@durable_execution
def case_4_7(event, context):
    callback = context.create_callback(event)
    context.step(give("sent"))
    return callback.result()


@durable_execution
def case_4_9(event, context):
    callback = context.create_callback(event)
    context.wait(seconds(5))
    return callback.result()


@durable_execution
def case_4_11(event, context):
    callback = context.create_callback(event, CallbackConfig(timeout=seconds(3)))
    context.wait(seconds(6))
    return callback.result()


@durable_execution
def case_4_13(event, context):
    try:
        message = context.create_callback(event).result()
    except CallbackError as error:
        message = str(error)
    context.wait(seconds(2))
    return message


@durable_execution
def case_4_15(event, context):
    def read(text):
        sent = json.loads(text)
        return sent | {"timestamp": int(datetime.fromisoformat(sent["timestamp"]).timestamp())}

    return {"received": context.create_callback(event, CallbackConfig(serdes=Codec(read=read))).result()}


@durable_execution
def case_4_17(event, context):
    return [context.create_callback(name).result() for name in event]


@durable_execution
def case_4_19(event, context):
    first, second = (context.create_callback(name) for name in event)
    return [second.result(), first.result()]


@durable_execution
def case_7_1(event, context):
    return context.wait_for_callback(submit, event)


@durable_execution
def case_7_3(event, context):
    return context.wait_for_callback(submit)


@durable_execution
def case_7_5(event, context):
    return context.wait_for_callback(submit, event, WaitForCallbackConfig(timeout=seconds(3)))


@durable_execution
def case_7_7(event, context):
    return context.wait_for_callback(fail, event, WaitForCallbackConfig(retry_strategy=retry_once))


@durable_execution
def case_7_9(event, context):
    context.wait_for_callback(submit, "first")
    return context.wait_for_callback(submit, "second")


@durable_execution
def case_7_11(event, context):
    return context.wait_for_callback(submit, event, WaitForCallbackConfig(serdes=Codec(json.dumps, json.loads)))[
        "status"
    ]


@durable_execution
def case_7_13(event, context):
    return context.wait_for_callback(submit, event, WaitForCallbackConfig(heartbeat_timeout=seconds(10)))


case_7_15 = case_7_1
